"""The database as one worker uses it: each of its writes fails unless the incarnation is the one that it knows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from perdure._store import incarnations
from perdure._store.database import Database, Recovering, Session
from perdure._store.payloads.session import Reading

T = TypeVar("T")


class Guard:
    def __init__(self, db: Database, worker: str) -> None:
        self._db = db
        self._worker = worker
        self.token: str | None = None  # None until the first heartbeat, before which the worker holds nothing
        self.closed = False  # the database has a new incarnation, and this worker has yet to catch up

    @property
    def database(self) -> Database:
        return cast(Database, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._db, name)

    def write(self, work: Callable[[Session], T], reading: Reading | None = None) -> T:
        return self._db.write(self._guarded(work), reading)

    def read_settled(self, work: Callable[[Session], T]) -> T:
        """A read whose answer is to be stored. It must not come from a database that has yet to get its rows back."""
        return self._db.read(self._guarded(work))

    @contextmanager
    def lend(self, *own: Any) -> Iterator[tuple[Any, Session]]:
        check = self._check()
        with self._db.lend(*own) as (connection, session):
            session.belong_to(self._worker)
            check(session)
            yield connection, session

    def _guarded(self, work: Callable[[Session], T]) -> Callable[[Session], T]:
        check = self._check()

        def guarded(session: Session) -> T:
            check(session)
            return work(session)

        return guarded

    def _check(self) -> Callable[[Session], None]:
        token = self.token  # read first, so that it is never newer than the claim that the work was begun under
        if self.closed:
            raise Recovering(f"{self._db.shown} may have lost commits, and its workers are putting them back.")
        return lambda session: None if token is None else incarnations.require(session, token)
