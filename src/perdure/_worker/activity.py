"""The carrying out of one call. Each kind is a generator that yields what it waits for, and resumes from its record.

A generator may be resumed at any time, so it looks again at what it waits for. It is sent True only when that came.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from perdure._model.records import Record
from perdure._replay.execution import Pending
from perdure._store.database import Session

if TYPE_CHECKING:
    from perdure._worker.flight import Flight
    from perdure._worker.held import Held

T = TypeVar("T")

TIMER = 2**62  # at equal times, messages go first, in the order of their ids


class Wait(NamedTuple):
    holds: bool = False  # the run cannot be let go meanwhile
    at: int | None = None  # waits that are due together end in the order of this time, and then of their rank
    rank: int = TIMER


HOLD = Wait(holds=True)
PARK = Wait()
TURN = Wait()
"""Comes when nothing is left to deliver and the run may start new work. So a cancellation always gets in first."""

Steps = Generator[Wait, bool, T]


class Activity:
    __slots__ = (
        "blocked", "command", "flights", "orphaned", "pending", "record", "run", "serial", "steps", "stopped", "tick",
        "wait", "woken",
    )  # fmt: skip

    def __init__(self, run: Held, pending: Pending | None, record: Record) -> None:
        self.run, self.pending, self.record = run, pending, record
        self.command: Any = None if pending is None else pending.command
        self.stopped = pending is not None and pending.stopping  # its await was cancelled, or the body has ended
        self.orphaned = False  # the body has ended
        self.woken = False  # by `run.wake()`
        self.blocked: Record | None = None  # by a call that needs a person
        self.tick: Record | None = None  # of a repeat, while one is open
        self.wait, self.serial = PARK, 0  # entries for the waits before this one are void
        self.steps: Steps[Any] | None = None
        self.flights: list[Flight] = []  # those that have not landed

    def poke(self) -> None:
        self.run.agenda.poked.append(self)
        self.run.wake()

    def settle(self, state: Any, outcome: str | None = None) -> None:
        self.record.settle(state, outcome, self.run.now())
        self.run.save(self.record)

    def turn(self) -> Steps[bool]:
        """False if it was stopped first."""
        while not self.stopped:
            if (yield TURN):
                return True
        return False

    def committed(self) -> Steps[None]:
        """Until all that the run has changed so far is durable."""
        done: list[float] = []

        def then(safe_until: float) -> None:
            done.append(safe_until)
            self.poke()

        self.run.save(self.record)
        self.run.changes.after.append(then)
        while not done:
            yield HOLD

    def ask(self, work: Callable[[Session], T], *, write: bool = False) -> Steps[T]:
        answers: list[Any] = []

        def then(answer: Any) -> None:
            answers.append(answer)
            self.poke()

        self.run.engine.persist(work, then, write=write)
        while not answers:
            yield HOLD
        if isinstance(answers[0], BaseException):
            raise answers[0]
        answer: T = answers[0]
        return answer
