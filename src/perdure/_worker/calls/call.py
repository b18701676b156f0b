"""An open call, with the ways of waiting that every kind of call uses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from perdure._model import call_events as on
from perdure._model.records import Record
from perdure._replay.pending import Pending
from perdure._store.database import Session
from perdure._worker.run.run import Run
from perdure._worker.run.scheduler import HOLD, TURN, Activity, Steps

T = TypeVar("T")
R_co = TypeVar("R_co", bound=Record, covariant=True)


class OpenCall(Activity[R_co]):
    __slots__ = ("command", "run")

    def __init__(self, run: Run, pending: Pending | None, record: R_co) -> None:
        super().__init__(run.scheduler, pending, record)
        self.run = run
        self.command: Any = None if pending is None else pending.command

    def save(self) -> None:
        self.run.save(self.record)

    def settle(self, state: Literal["completed", "failed", "cancelled"], outcome: str | None = None) -> None:
        self.run.apply(self.record, on.Settled(state, outcome, self.run.now()))

    def turn(self) -> Steps[bool]:
        """False if it was stopped first."""
        while not self.stopped:
            if (yield TURN):
                return True
        return False

    def slot(self, record: Record) -> Steps[bool]:
        """Wait for a slot. False, and there is none, if anything has happened that calls for a second look."""
        run, slots = self.run, self.run.services.executor.slots
        before = record.state, self.stopped
        while not slots.take_or_queue(self, run.row.id, run.row.priority):
            yield HOLD
            if run.scheduler.draining or run.frozen or before != (record.state, self.stopped):
                slots.leave(self)
                return False
        return True

    def committed(self) -> Steps[None]:
        """Until all that the run has changed so far is durable."""
        done: list[float] = []

        def then(safe_until: float) -> None:
            done.append(safe_until)
            self.wake()

        self.save()
        self.run.changes.after_commit(then)
        while not done:
            yield HOLD

    def query(self, work: Callable[[Session], T], *, write: bool = False) -> Steps[T]:
        answers: list[Any] = []

        def then(answer: Any) -> None:
            answers.append(answer)
            self.wake()

        self.run.services.store.submit(work, then, write=write, settled=True)
        while not answers:
            yield HOLD
        if isinstance(answers[0], BaseException):
            raise answers[0]
        answer: T = answers[0]
        return answer
