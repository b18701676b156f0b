"""Connections to a SQLite file, and hints about its changes."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from perdure._model.errors import DatabaseError, DatabaseUnavailable, UsageError
from perdure._store.database import Database, Pool, Session, Topic
from perdure._store.sqlite.session import SQLiteDialect, SQLiteSession

_BUSY = 5.0  # seconds to wait for another writer
_WATCH = 0.025  # seconds between looks for the commits of other processes; a look reads shared memory only
_PASSING = ("BUSY", "LOCKED", "FULL", "IOERR", "PROTOCOL", "NOMEM")


class _File:
    """What the threads of one process share about one file."""

    def __init__(self) -> None:
        # Queueing here hands the turn over at once, where SQLite's own lock is polled with sleeps.
        self.turn = threading.Lock()
        self.listeners: tuple[tuple[Topic, Callable[[], None]], ...] = ()


_files: WeakValueDictionary[Path, _File] = WeakValueDictionary()


def _after_fork() -> None:
    for file in _files.values():
        file.turn, file.listeners = threading.Lock(), ()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _forget_statistics(connection: sqlite3.Connection) -> None:
    """An application's ANALYZE that found our tables empty would have SQLite scan them for ever after."""
    ours = "from sqlite_stat1 where tbl glob 'perdure_*'"
    with suppress(sqlite3.OperationalError):  # there are none; or there is a writer, and the next connection does it
        if connection.execute(f"select 1 {ours}").fetchall():
            connection.executescript(f"delete {ours}; analyze sqlite_master")


class SQLite(Database):
    """With a `clock` it belongs to a simulation, which owns time and has nothing to lose in a power cut."""

    dialect: SQLiteDialect

    def __init__(self, path: Path, *, create: bool = True, clock: Callable[[], int] | None = None) -> None:
        super().__init__(f"sqlite:///{path}", create=create)
        self.path, self._clock = path, clock
        self.dialect = SQLiteDialect(clock)
        self._pool = Pool(self._connect)
        self._lenders = threading.Lock()  # so that a heartbeat never queues behind more than one
        self._file = _files.setdefault(path, _File())

    def _connect(self) -> sqlite3.Connection:
        if not self.path.parent.is_dir():
            raise UsageError(f"The folder {self.path.parent} does not exist. Create it, or change the database URL.")
        if not self.create and not self.path.exists():
            raise UsageError(f"There is no database at {self.path}. Name one with --db or PERDURE_DATABASE_URL.")
        connection = sqlite3.connect(self.path, timeout=_BUSY, isolation_level=None, check_same_thread=False)
        try:
            deadline = time.monotonic() + _BUSY
            while self.create:
                try:
                    connection.execute("pragma journal_mode = wal").fetchall()
                    break
                except sqlite3.OperationalError as error:
                    # Of several processes that switch a new file at once, SQLite fails some without waiting.
                    if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
            connection.execute(f"pragma synchronous = {'off' if self._clock else 'full'}")
            if self.create:
                _forget_statistics(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Session]:
        try:
            connection = self._pool.take()
            try:
                with self._transaction(connection, write) as session:
                    yield session
            finally:
                if connection.in_transaction:
                    connection.close()
                else:
                    self._pool.give(connection)
        except sqlite3.Error as error:
            raise self._translated(error) from None

    @contextmanager
    def _transaction(self, connection: sqlite3.Connection, write: bool) -> Iterator[SQLiteSession]:
        if write and not self._file.turn.acquire(timeout=_BUSY):
            raise DatabaseUnavailable(f"{self.shown} is locked by a long transaction of this process.")
        try:
            connection.execute("begin immediate" if write else "begin")
            session = SQLiteSession(connection, self.dialect)
            yield session
            connection.set_authorizer(None)
            connection.execute("commit")
        except BaseException:
            with suppress(sqlite3.Error):
                connection.set_authorizer(None)
                connection.rollback()
            raise
        finally:
            if write:
                self._file.turn.release()
        if session.topics:
            for topic, hint in self._file.listeners:
                if topic in session.topics:
                    hint()

    @contextmanager
    def lend(self) -> Iterator[tuple[Any, Session]]:
        def stay_inside(action: int, *_: object) -> int:
            escapes = action in (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_ATTACH)
            return sqlite3.SQLITE_DENY if escapes or not connection.in_transaction else sqlite3.SQLITE_OK

        try:
            with self._lenders, closing(self._connect()) as connection:
                connection.execute("pragma foreign_keys = on")
                with self._transaction(connection, True) as session:
                    connection.set_authorizer(stay_inside)
                    yield connection, session
        except sqlite3.Error as error:
            raise self._translated(error) from error

    def _translated(self, error: sqlite3.Error) -> DatabaseError:
        name = getattr(error, "sqlite_errorname", "")
        if name.removeprefix("SQLITE_").startswith(_PASSING):
            return DatabaseUnavailable(f"{self.shown} cannot be used just now: {error}.")
        fix = " Check that the URL names a SQLite file that may be written." if name != "SQLITE_ERROR" else ""
        return DatabaseError(f"{self.shown}: {error}.{fix}")

    def listen(self, topic: Topic, hint: Callable[[], None]) -> Callable[[], None]:
        entry, stopped = (topic, hint), threading.Event()
        self._file.listeners += (entry,)
        if self._clock is None:
            threading.Thread(target=self._watch, args=(hint, stopped), name="perdure-listen", daemon=True).start()

        def stop() -> None:
            stopped.set()
            self._file.listeners = tuple(each for each in self._file.listeners if each is not entry)

        return stop

    def _watch(self, hint: Callable[[], None], stopped: threading.Event) -> None:
        while not stopped.wait(_WATCH):
            with suppress(sqlite3.Error, UsageError), closing(self._connect()) as connection:
                seen = None
                while not stopped.is_set():
                    if seen != (seen := connection.execute("pragma data_version").fetchall()):
                        hint()
                    time.sleep(_WATCH)

    def close(self) -> None:
        self._pool.clear(close=True)
