"""Connections to PostgreSQL. A transaction pooler may stand in between."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from perdure._model.errors import DatabaseError, DatabaseUnavailable, UsageError
from perdure._store.database import Contended, Database, Pool, Session, Topic
from perdure._store.postgres.link import Link
from perdure._store.postgres.session import LENT, PostgresDialect, PostgresSession

_DEFAULTS = {"connect_timeout": 5, "application_name": "perdure", "keepalives_idle": 15, "keepalives_interval": 5}
_CONTENDED = ("55P03", "40P01", "40001")
_PASSING = ("08", "53", "57", "58", "25P03", "25006")  # the last is a standby, as during a failover
_ENCODE = "If the password holds one of @ / : ? # % or a space, percent-encode it, as %40 for @."


class Postgres(Database):
    dialect: PostgresDialect

    def __init__(self, url: str, *, create: bool = True) -> None:
        base, _, query = url.partition("?")
        options = [option for option in query.split("&") if option]
        schemas = [unquote(option.removeprefix("schema=")) for option in options if option.startswith("schema=")]
        others = "&".join(option for option in options if not option.startswith("schema="))
        try:
            # An @ beyond the first means that a part of the password has been taken for something else.
            authority, _, path = base.removeprefix("postgresql://").partition("/")
            if (
                authority.count("@") > 1
                or "@" in path
                or ("@" in query and "@" not in authority and ":" in authority and not path)
            ):
                raise psycopg.ProgrammingError
            self._settings: dict[str, Any] = conninfo_to_dict(f"{base}?{others}" if others else base)
            if not re.fullmatch(r"[\d,]*", str(self._settings.get("port", ""))):
                raise psycopg.ProgrammingError
        except (psycopg.Error, UnicodeError):
            # libpq's message quotes the URL, password and all.
            form = "postgresql://user:password@host:5432/database?sslmode=require"
            raise UsageError(
                f"The PostgreSQL URL is malformed or has an unknown option. Its form is {form}. {_ENCODE}"
            ) from None
        schema = schemas[-1] if schemas else "perdure"
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,55}", schema):
            raise UsageError("The schema in the URL must be at most 56 lower-case letters, digits and underscores.")
        user, host, port, name = (str(self._settings.get(part, "")) for part in ("user", "host", "port", "dbname"))
        shown = f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{name}"
        super().__init__(f"{shown}?schema={schema}" if schemas else shown, create=create)
        self.dialect = PostgresDialect(schema)
        self._pool = Pool(self._connect)
        self._lent: list[Link] = []
        self._lent_lock = threading.Lock()
        self._lenders = threading.Semaphore(8)  # each takes a connection, of which a server has few

    def _connect(self, *, reused: bool = True) -> Link:
        settings = {**_DEFAULTS, **self._settings, "client_encoding": "UTF8"}
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        try:
            encoding = connection.info.parameter_status("server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII", None):
                raise UsageError(f"{self.shown} is encoded as {encoding}, which cannot hold all text. Use UTF8.")
            return Link(connection, reused=reused)
        except BaseException:
            connection.close()
            raise

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Session]:
        try:
            link = self._pool.take()
            try:
                session = PostgresSession(link, self.dialect)
                session.queue(*link.opening(write=write))
                yield session
                session.queue(b"commit")
                session.flush()
            except BaseException as error:
                self._recover(link, error)
                raise
            self._pool.give(link)
        except psycopg.Error as error:
            raise self._translated(error) from None

    def _recover(self, link: Link, error: BaseException) -> None:
        status = psycopg.pq.TransactionStatus
        if link.wire.transaction_status in (status.IDLE, status.INTRANS, status.INERROR):
            with suppress(psycopg.Error):
                link.reset()
                self._pool.give(link)
                return
        link.close()
        self._pool.clear()  # what broke this one has probably broken them all
        if isinstance(error, psycopg.errors.ConnectionTimeout):
            with self._lent_lock:
                for lent in list(self._lent):
                    lent.cut()  # a step's own statements have no time limit, and would wait for ever

    @contextmanager
    def _lent_link(self) -> Iterator[Link]:
        with self._lenders, closing(self._connect(reused=False)) as link:
            self._lent.append(link)
            try:
                yield link
            finally:
                with self._lent_lock:
                    self._lent.remove(link)

    @contextmanager
    def lend(self) -> Iterator[tuple[Any, Session]]:
        try:
            # Inside `transaction()`, psycopg refuses the step's own commit and rollback.
            with self._lent_link() as link, link.connection.transaction():
                session = PostgresSession(link, self.dialect)
                link.exchange(b"savepoint " + LENT)
                # Sent with the checkpoint, so they do not touch the step's own work.
                session.queue(*link.opening(write=True)[1:])
                yield link.connection, session
                session.flush()
        except psycopg.Error as error:
            raise self._translated(error) from error

    def _before_migration(self, session: Session) -> None:
        # `create schema if not exists` needs a privilege that the owner of an existing schema may lack.
        if not session.execute(f"select 1 from pg_catalog.pg_namespace where nspname = '{self.dialect.schema}'").rows:
            session.execute(f'create schema "{self.dialect.schema}"')

    def _translated(self, error: psycopg.Error) -> DatabaseError:
        cause = " ".join((error.diag.message_primary or str(error).split("\n")[0]).split()).rstrip(".")
        state = error.sqlstate
        if state in _CONTENDED:
            return Contended(f"{self.shown} is busy: {cause}.")
        if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
            fix = "Check that the server is up, and that the URL names the right host, user and database."
            return DatabaseUnavailable(f"{self.shown} cannot be reached: {cause}. {fix}")
        return DatabaseError(f"{self.shown} refused a request: {cause}.")

    def listen(self, topic: Topic, hint: Callable[[], None]) -> Callable[[], None]:
        stopped = threading.Event()
        threading.Thread(target=self._listen, args=(topic, hint, stopped), name="perdure-listen", daemon=True).start()
        return stopped.set

    def _listen(self, topic: Topic, hint: Callable[[], None], stopped: threading.Event) -> None:
        while not stopped.is_set():
            with suppress(psycopg.Error, UsageError), closing(self._connect(reused=False)) as link:
                quiet = 0
                while not stopped.is_set():
                    if quiet % 60 == 0:  # at first, and to find out whether a silent connection is still alive
                        link.exchange(f"listen {self.dialect.channel(topic)}".encode())
                        hint()
                    quiet += 1
                    with suppress(psycopg.errors.ConnectionTimeout):
                        link.wait(0.5)
                        if list(iter(link.wire.notifies, None)):
                            quiet = 1
                            hint()
            stopped.wait(1)

    def close(self) -> None:
        self._pool.clear(close=True)
