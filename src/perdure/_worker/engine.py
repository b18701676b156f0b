"""One worker's engine. All of its state lives on one event loop, and changes in plain callbacks."""

from __future__ import annotations

import contextvars
import logging
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from perdure._model import limits
from perdure._model.errors import DatabaseUnavailable
from perdure._model.records import RunRow
from perdure._model.schedules import Schedule
from perdure._model.workflows import Workflow
from perdure._replay.loop import running_bodies
from perdure._store import scheduling
from perdure._store.claiming import Inbox
from perdure._store.database import Database, Session
from perdure._worker.claimer import Claimer
from perdure._worker.committer import Committer
from perdure._worker.flight import Flight
from perdure._worker.held import Held
from perdure._worker.host import Host, Observer, Then
from perdure._worker.lease import Clock, Lease
from perdure._worker.slots import Slots

log = logging.getLogger("perdure.worker")


@dataclass
class Settings:
    workflows: dict[str, Workflow[..., Any]]
    queues: Sequence[str] = ("default",)
    schedules: Sequence[Schedule] = ()
    concurrency: int = 200
    lease: float = 15
    root: str | None = None  # serve only this run and its descendants, learning their workflows as they are spawned
    resources: Mapping[type, object] = field(default_factory=dict)
    observers: Sequence[Observer] = ()


class Engine:
    """Its owner calls `enrol` once, then `beat` and `poll` regularly, and `hint` when there may be work."""

    def __init__(self, db: Database, host: Host, settings: Settings) -> None:
        self.db, self.host, self.settings = db, host, settings
        self.id = db.ids.token()[:12]
        self.observers = settings.observers
        self.clock = Clock(host.monotonic)
        self.lease = Lease(db, self.id, settings.lease, host.monotonic)
        self.slots = Slots(settings.concurrency)
        self.claimer, self.committer = Claimer(self), Committer(self)
        self.context = contextvars.copy_context()
        self.held: dict[str, Held] = {}
        self.flights: dict[Flight, None] = {}
        self.errands = 0  # calls of `persist` that have not returned
        self.closing = self.dead = False
        self.on_change: Callable[[], None] | None = None
        self._suspect: Held | None = None
        self.awake: list[Held] = []
        self._ticking = False

    def enrol(self) -> None:
        """Blocks. Raises if the database cannot be used."""
        self.db.prepare()
        if self.settings.schedules:
            self.db.patiently(lambda session: scheduling.register(session, self.settings.schedules), write=True)
        self.beat()

    def beat(self) -> bool:
        """Blocks, and is safe on any thread."""
        settings = self.settings
        info = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "workflows": list(settings.workflows),
            "queues": settings.queues,
            "concurrency": settings.concurrency,
            "busy": self.slots.used,
            "held": len(self.held),
            "abandoned": self.slots.abandoned,
            "stopping": self.closing,
        }
        return self.lease.beat(to_json(info).decode())

    def hint(self) -> None:
        self.claimer.wanted = True
        self.stir()

    def poll(self) -> None:
        """Look for work, for lost workers, and for runs that were taken from this one."""
        self.claimer.sweep = True
        self.hint()

    def close(self) -> None:
        """Start nothing new, and hand each run back as its attempts end."""
        self.closing = True
        for run in list(self.held.values()):
            run.hand_back()
        for flight in self.flights:
            flight.current.stop_requested = True
        self.stir()

    def abandon(self) -> None:
        """The grace period is over: hand back every run, with its attempts under way or not."""
        for run in list(self.held.values()):
            run.hand_back(now=True)
        for flight in list(self.flights):
            flight.interrupt()

    def kill(self) -> None:
        """Stop dead, writing nothing more."""
        self.dead = True
        for run in list(self.held.values()):
            run.retire()
        for flight in list(self.flights):
            flight.kill()

    @property
    def drained(self) -> bool:
        return not (self.held or self.errands or self.claimer.busy)

    @property
    def room(self) -> int:
        """How many runs to claim now. Runs that need no slot, or not yet, are bounded too."""
        if self.closing or self._suspect is not None:
            return 0
        return max(0, min(self.slots.free, 4 * self.slots.count + 100 - len(self.held), 1000))

    def adopt(self, row: RunRow, history: list[Any], inbox: Inbox | None) -> None:
        if old := self.held.get(row.id):
            old.disown()
        run = self.held[row.id] = Held(self, row, history, inbox)
        if self.closing:
            run.hand_back()
        elif limits.LOSSES_BEFORE_ISOLATION <= row.losses < limits.LOSSES_BEFORE_STALL:
            # It runs alone, so that if it kills this worker too, it alone is blamed.
            self._suspect = run
            for other in list(self.held.values()):
                if other is not run:
                    other.hand_back()
        else:
            run.wake()

    def persist(self, work: Callable[[Session], Any], then: Then, *, write: bool = False, pause: float = 0.05) -> None:
        """Do work that is safe to repeat, for as long as the database is away."""

        def done(result: Any) -> None:
            if self.dead:
                return
            if isinstance(result, DatabaseUnavailable):
                self.host.loop.call_later(pause, again)
                return
            self.errands -= 1
            then(result)
            self.stir()

        def again() -> None:
            self.errands -= 1
            self.persist(work, then, write=write, pause=min(pause * 2, 2))

        if not self.dead:
            self.errands += 1
            self.host.store(lambda: (self.db.write if write else self.db.read)(work), done)

    def stir(self) -> None:
        if not self._ticking:
            self._ticking = True
            self.host.loop.call_soon(self._tick, context=self.context)

    def _tick(self) -> None:
        if self.dead:
            return
        suspect = self._suspect
        if suspect and not suspect.begun and len(self.held) == 1 and not self.slots.used:
            suspect.wake()
        try:
            while self.awake:
                awake, self.awake = self.awake, []
                with running_bodies():
                    for run in awake:
                        run.advance()
        finally:
            self._ticking = False
        if suspect and (suspect.retired or not suspect.losses):
            self._suspect, self.claimer.wanted = None, True
        self.committer.flush()
        self.claimer.claim()
        if self.on_change is not None:
            self.on_change()
