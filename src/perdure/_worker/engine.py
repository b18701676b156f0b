"""One worker's engine. All of its state lives on one event loop, and changes in plain callbacks."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable

from pydantic_core import to_json

from perdure._model import storage
from perdure._model.codec import admit
from perdure._store.database import Database
from perdure._worker.capacities import Capacities
from perdure._worker.claimer import Claimer
from perdure._worker.claims import Claims
from perdure._worker.committer import Committer
from perdure._worker.executor.executor import Executor
from perdure._worker.guard import Guard
from perdure._worker.host import Host
from perdure._worker.jobs import Jobs
from perdure._worker.lease import Clock, Lease
from perdure._worker.polling import Polling
from perdure._worker.recovery import Recovery
from perdure._worker.schedules import Schedules
from perdure._worker.services import Services
from perdure._worker.settings import Settings
from perdure._worker.store_requests import StoreRequests


class Engine:
    """Its owner calls `enrol` once, then `beat` and `poll` regularly, and `hint` when there may be work."""

    def __init__(self, db: Database, host: Host, settings: Settings) -> None:
        self.db, self.host, self.settings = db, host, settings
        settings.variables.set(storage.current, db.payloads.storage)
        self.id = db.ids.token()[:12]
        self.observers = list(settings.observers)  # shared with its parts, so it is changed in place
        self.clock = Clock(host.monotonic)
        guard = Guard(db, self.id)
        db = guard.database
        self.lease = Lease(self.db, db, self.id, settings.lease, host.monotonic)
        self.executor = Executor(db, host, self.clock, settings, self.observers, self.wake)
        self.store = StoreRequests(guard, host, self.wake)
        self.polling = Polling(host.loop, self.clock, self.wake)
        self._capacities = Capacities(self.id, self.store, settings.workflows.values())
        services = Services(
            self.id, settings, host, self.clock, db.ids, self.executor, self.store, self.polling, self._capacities,
            self.observers,
        )  # fmt: skip
        self._committer = Committer(guard, host, self.lease, self.wake)
        self.claims = Claims(services, self._committer, self.wake)
        self._schedules = Schedules(db.ids, self.id, settings)
        self.jobs = Jobs(services, self.lease, guard, self.claims.journal)
        self._claimer = Claimer(
            db, services, self.lease, self._schedules, self.claims, self._committer, self.jobs, self.wake
        )
        self._recovery = Recovery(self.db, guard, services, self.lease, self.claims, self.jobs, self._is_writing)
        self._context = settings.variables.copy()
        self._on_change: Callable[[], None] | None = None
        self._ticking = self._dead = False

    @property
    def closing(self) -> bool:
        return self.claims.closing

    @property
    def drained(self) -> bool:
        return not (self.claims.held or self.store.pending or self._claimer.busy or self.jobs.busy)

    def enrol(self) -> None:
        """Blocks. Raises if the database cannot be used."""
        with self.db.payloads.storage.applied():
            for each in self.settings.schedules:
                admit(each.input, f"The arguments of the schedule {each.name}")
        self.db.prepare()
        if not self.db.payloads.keys_checked:
            self.db.patiently(self.db.payloads.check_keys, write=True)
        self.beat()
        self.db.patiently(self._schedules.declare, write=True)  # which counts only for a live worker

    def beat(self) -> bool:
        """Blocks, and is safe on any thread."""
        settings, slots = self.settings, self.executor.slots
        info = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "version": settings.version,
            "workflows": list(settings.workflows),
            "queues": settings.queues,
            "root": settings.root,
            "concurrency": settings.concurrency,
            "busy": slots.used,
            "held": len(self.claims.held),
            "abandoned": slots.abandoned,
            "stopping": self.closing,
        }
        return self.lease.beat(to_json(info).decode(), self._capacities.publish, self._recovery.look)

    def _is_writing(self) -> bool:
        return self._committer.unanswered > 0 or self._claimer.unanswered

    def hint(self) -> None:
        self.polling.request()

    def poll(self) -> None:
        """Look for work, for lost workers, and for runs that were taken from this one."""
        self.polling.request(sweep=True)

    def close(self, on_change: Callable[[], None] | None = None) -> None:
        """Start nothing new, and hand each run back as its attempts end. `on_change` is told of each step of that."""
        self._on_change = on_change
        self._claimer.healer.close()
        self.claims.close()
        self.jobs.close()
        self.executor.request_stop()
        self.wake()

    def abandon(self) -> None:
        """The grace period is over: hand back every run, with its attempts under way or not."""
        self.claims.close(now=True)
        self.jobs.close(now=True)
        self.executor.interrupt()
        self.wake()

    def kill(self) -> None:
        """Stop dead, writing nothing more."""
        self._dead = True
        for part in (self.store, self._committer, self._claimer, self._claimer.healer, self._recovery):
            part.close()
        self.jobs.close()
        self.claims.kill()
        self.executor.kill()

    def wake(self) -> None:
        if not self._ticking:
            self._ticking = True
            self.host.loop.call_soon(self._tick, context=self._context)

    def _tick(self) -> None:
        if self._dead:
            return
        try:
            self.claims.advance()
        finally:
            self._ticking = False
        self._committer.flush()
        self._claimer.claim()
        if self._on_change is not None:
            self._on_change()
