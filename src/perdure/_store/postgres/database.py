"""Connections to PostgreSQL. None keeps state between transactions, so a transaction pooler may stand in between."""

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
from perdure._store.postgres.session import PostgresDialect, PostgresSession, exchange, wait

# Every query has an index made for it, and these tables change faster than their statistics.
_PLANS = tuple(
    b"set local %s=off" % each
    for each in (b"enable_seqscan", b"enable_hashjoin", b"enable_mergejoin", b"enable_bitmapscan", b"jit")
)
_READ = (b"begin isolation level repeatable read read only", *_PLANS)
_WRITE = (
    b"begin isolation level read committed",
    b"set local synchronous_commit=on",
    b"set local lock_timeout=3000",
    # A process that freezes in mid-transaction must not keep its runs locked.
    b"set local idle_in_transaction_session_timeout=10000",
    *_PLANS,
)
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
        self._lenders = threading.Semaphore(8)  # each takes a connection, of which a server has few

    def _connect(self) -> psycopg.Connection[Any]:
        settings = {"connect_timeout": 5, "application_name": "perdure", **self._settings, "client_encoding": "UTF8"}
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII", None):
            connection.close()
            raise UsageError(f"{self.shown} is encoded as {encoding}, which cannot hold all text. Use a UTF8 database.")
        return connection

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Session]:
        try:
            connection = self._pool.take()
            try:
                session = PostgresSession(connection, self.dialect)
                session.queue(*(_WRITE if write else _READ))
                yield session
                session.queue(b"commit")
                session.flush()
            finally:
                self._give_back(connection)
        except psycopg.Error as error:
            raise self._translated(error) from None

    def _give_back(self, connection: psycopg.Connection[Any]) -> None:
        wire, status = connection.pgconn, psycopg.pq.TransactionStatus
        if wire.transaction_status in (status.INTRANS, status.INERROR):
            with suppress(psycopg.Error):
                exchange(wire, b"rollback")
        if wire.transaction_status == status.IDLE:
            self._pool.give(connection)
        else:
            connection.close()
            self._pool.clear()  # what broke this one has probably broken them all

    @contextmanager
    def lend(self) -> Iterator[tuple[Any, Session]]:
        try:
            # Inside `transaction()`, psycopg refuses the step's own commit and rollback.
            with self._lenders, closing(self._connect()) as connection, connection.transaction():
                session = PostgresSession(connection, self.dialect)
                session.queue(*_WRITE[1:])  # sent with the checkpoint, so they do not touch the step's own work
                yield connection, session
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
            with suppress(psycopg.Error, UsageError), closing(self._connect()) as connection:
                wire, quiet = connection.pgconn, 0
                while not stopped.is_set():
                    if quiet % 60 == 0:  # at first, and to find out whether a silent connection is still alive
                        exchange(wire, f"listen {self.dialect.channel(topic)}".encode())
                        hint()
                    quiet += 1
                    with suppress(psycopg.errors.ConnectionTimeout):
                        wait(wire, 0.5)
                        if list(iter(wire.notifies, None)):
                            quiet = 1
                            hint()
            stopped.wait(1)

    def close(self) -> None:
        self._pool.clear(close=True)
