"""The one interface that both stores implement."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar

from perdure._model.errors import DatabaseError, DatabaseUnavailable
from perdure._store.ids import Ids
from perdure._store.queries import Dialect, migrations

T = TypeVar("T")

Topic = Literal["work", "done"]  # there may be something to claim; a run may have ended or stalled

_PATIENCE = 10  # seconds for which a client repeats a request: long enough for a restart of the server


class Contended(DatabaseUnavailable):
    """Another transaction holds a row that this one needs."""


class Result(Protocol):
    """Reading it may cost a round trip, so read it as late as possible. It stays readable after the commit."""

    @property
    def rows(self) -> list[Any]: ...

    @property
    def count(self) -> int:
        """The number of rows that were written."""


class Session(ABC):
    """One transaction."""

    @abstractmethod
    def run(self, query: str, /, **parameters: object) -> Result:
        """Run a named query."""

    @abstractmethod
    def execute(self, source: str) -> Result:
        """Run a statement that has no name and no parameters."""

    @abstractmethod
    def notify(self, topic: Topic) -> None:
        """Hint to the listeners, if this transaction commits."""

    @abstractmethod
    def exclude(self, duty: str, *, wait: bool) -> bool:
        """Be the only transaction that performs `duty`. False if another is, and `wait` is not set."""

    def hurry(self, seconds: float) -> None:  # noqa: B027  # only a network can fall silent
        """Give this transaction up if the database says nothing for so long."""

    @abstractmethod
    def has_schema(self) -> bool: ...

    @abstractmethod
    def condition(self) -> Literal["open", "aborted", "ended", "broken"]:
        """What the user's code has left of a lent transaction."""


class Database(ABC):
    """Safe to use from any thread. It connects, and migrates if `create` is set, on first use."""

    dialect: Dialect

    def __init__(self, shown: str, *, create: bool) -> None:
        self.shown = shown  # its URL without the password
        self.create = create
        self.ids = Ids()
        self.ready = False

    @abstractmethod
    def session(self, *, write: bool) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def lend(self) -> AbstractContextManager[tuple[Any, Session]]:
        """A transaction that the user's code shares: the driver's connection, and a session on it."""

    @abstractmethod
    def listen(self, topic: Topic, hint: Callable[[], None]) -> Callable[[], None]:
        """Call `hint`, on any thread, until the returned function is called. Hints may be lost or spurious."""

    @abstractmethod
    def close(self) -> None: ...

    def write(self, work: Callable[[Session], T]) -> T:
        """Do `work` in one transaction. After `DatabaseUnavailable` it may or may not have been committed."""
        return self._transact(work, write=True)

    def read(self, work: Callable[[Session], T]) -> T:
        return self._transact(work, write=False)

    def patiently(self, work: Callable[[Session], T], *, write: bool = False) -> T:
        """Like `write` or `read`, for work that is safe to repeat, riding out a short outage."""
        self.prepare()
        deadline, pause = time.monotonic() + _PATIENCE, 0.01
        for tries in range(1, 100):
            try:
                return self._transact(work, write=write)
            except DatabaseUnavailable:
                # A frozen connection alone uses up the patience, and a new one may well work.
                if tries > 1 and time.monotonic() > deadline:
                    raise
            time.sleep(pause := min(pause * 2, 1))
        raise AssertionError("the deadline passes first")

    def _transact(self, work: Callable[[Session], T], *, write: bool) -> T:
        self.prepare()
        with self.session(write=write) as session:
            return work(session)

    def prepare(self) -> None:
        if not self.ready:
            self.migrate()

    def migrate(self) -> tuple[int, int]:
        """Bring the schema up to date, and return its format before and after. Many processes may do so at once."""
        newest = max(self._migrations)
        with self.session(write=False) as session:
            found = self._format(session)
        if found < newest:
            if not self.create:
                state = f"holds format {found}, not {newest}" if found else "has no Perdure tables"
                raise DatabaseError(f"{self.shown} {state}. Check the URL, or run `perdure migrate`.")
            with self.session(write=True) as session:
                found = self.upgrade(session)
        self.ready = True
        return found, newest

    def upgrade(self, session: Session) -> int:
        """Apply the missing migrations in this transaction, and return the format that was found."""
        session.exclude("migrate", wait=True)
        found = self._format(session)
        for number in range(found + 1, max(self._migrations) + 1):
            self._before_migration(session)
            for statement in self._migrations[number]:
                session.execute(statement)
            session.run("formats.add", number=number)
        return found

    def _before_migration(self, session: Session) -> None:  # noqa: B027  # only one store needs it
        pass

    @cached_property
    def _migrations(self) -> dict[int, list[str]]:
        return migrations(self.dialect.store)

    def _format(self, session: Session) -> int:
        found: int = session.run("formats.newest").rows[0][0] if session.has_schema() else 0
        self.check_format(found)
        return found

    def check_format(self, found: int) -> None:
        if found > (newest := max(self._migrations)):
            raise NewerFormat(
                f"{self.shown} holds format {found}, and this Perdure knows up to {newest}. Upgrade Perdure."
            )


class NewerFormat(DatabaseError):
    """A later release has migrated the database."""


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)
_inherited: list[object] = []


class Pool(Generic[C]):
    """Idle connections. Those of a parent process are never used or closed, since either would corrupt them."""

    _KEPT = 8

    def __init__(self, connect: Callable[[], C]) -> None:
        self._connect, self._pid = connect, os.getpid()
        self._idle: list[C] = []
        self._closed = False

    def take(self) -> C:
        try:
            return self._own().pop()
        except IndexError:
            return self._connect()

    def give(self, connection: C) -> None:
        if self._closed or len(self._idle) >= self._KEPT:
            connection.close()
        else:
            self._idle.append(connection)

    def clear(self, *, close: bool = False) -> None:
        self._closed |= close
        idle, self._idle = self._own(), []
        while idle:
            idle.pop().close()

    def _own(self) -> list[C]:
        if self._pid != os.getpid():
            _inherited.append(self._idle)
            self._idle, self._pid = [], os.getpid()
        return self._idle
