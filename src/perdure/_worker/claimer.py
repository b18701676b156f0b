"""Claims runs in batches, fetches the mail of those that are held, and does the chores that any worker may do."""

from __future__ import annotations

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from perdure._model.errors import DatabaseUnavailable
from perdure._model.times import SECOND
from perdure._store import claiming, leases, permits, relaying, scheduling
from perdure._store.claiming import Claim, Claimant, Inbox, Outlook
from perdure._store.database import Session

if TYPE_CHECKING:
    from perdure._worker.engine import Engine
    from perdure._worker.held import Held

log = logging.getLogger("perdure.worker")

_LOCKED = 20_000  # microseconds to wait when something is due but another transaction has it


class _Round(NamedTuple):
    claim: Claim
    asked: float
    answered: float
    lost: list[str]
    histories: dict[str, list[Any]]
    inboxes: dict[str, Inbox]


class Claimer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.wanted = self.sweep = True
        self.known_at = 0  # the mail of every held run is complete up to this time
        self.waiting: dict[Held, None] = {}  # runs that need it to be later
        self._claiming = self._choring = self._resting = self._more = False
        self._failures = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0

    @property
    def busy(self) -> bool:
        return self._claiming or self._choring

    def expect(self, at: int) -> None:
        """Look again at this time, unless a look is planned sooner."""
        if self._timer is None or at < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            delay = (at - self._engine.clock.now()) / SECOND
            self._timer, self._timer_at = self._engine.host.loop.call_later(delay, self._due), at

    def _due(self) -> None:
        self._timer = None
        self._engine.hint()

    def claim(self) -> None:
        if self._claiming or self._resting or not (self.wanted or self._more):
            return
        engine = self._engine
        limit, settings = engine.room, engine.settings
        if (
            not (self.wanted or limit)
            or not engine.lease.holds()
            or (engine.closing and not engine.held and not self._failures)
        ):
            return
        if (
            self._more
            and 2 * limit < engine.slots.count
            and engine.committer.writing
            and not (self.sweep or self.waiting)
        ):
            return  # more room is about to come, and a few large claims cost less than many small ones
        schedules = [each.name for each in settings.schedules]
        who = Claimant(engine.id, list(settings.queues), list(settings.workflows), schedules, settings.root)
        held = dict(engine.held)
        sweep, self.sweep, self.wanted, self._claiming = self.sweep, False, False, True
        engine.host.store(partial(self._fetch, who, limit, held, sweep), partial(self._fetched, limit, held))

    def _fetch(self, who: Claimant, limit: int, held: dict[str, Held], sweep: bool) -> _Round:
        engine, db = self._engine, self._engine.db

        def look_around(session: Session) -> list[str]:
            if taken := leases.take_over(session, engine.lease.in_touch()):
                log.warning("Took over %d runs of lost workers.", taken)
            return leases.reconcile(session, who.worker, {id: run.row.epoch for id, run in held.items()})

        lost = db.write(look_around) if sweep else []
        asked = engine.host.monotonic()
        claim = db.write(lambda session: claiming.claim(session, who, limit))
        answered = engine.host.monotonic()
        resumed = [run.id for run in claim.runs if run.epoch > 1]
        mailed = {run.id: (run.id, run.mail, 0) for run in claim.runs if run.mail or run.epoch > 1}
        for id, epoch, count in claim.mail:
            if (run := held.get(id)) and run.row.epoch == epoch and run.mailbox.count < count:
                mailed[id] = id, count, run.mailbox.last

        def load(session: Session) -> tuple[dict[str, list[Any]], dict[str, Inbox]]:
            return claiming.histories(session, resumed), claiming.inboxes(session, list(mailed.values()))

        return _Round(claim, asked, answered, lost, *(db.read(load) if mailed else ({}, {})))

    def _fetched(self, limit: int, held: dict[str, Held], result: _Round | Exception) -> None:
        engine, self._claiming = self._engine, False
        if engine.dead:
            return
        engine.stir()
        if isinstance(result, BaseException):
            # The claim may have been committed all the same. A sweep finds such runs, and hands them back.
            self.wanted = self.sweep = self._resting = True
            self._failures += 1
            self._complain("claim runs", result, self._failures == 1)
            engine.host.loop.call_later(min(0.02 * 2 ** min(self._failures, 10), 1), self._rested)
            return
        claim, outlook, self._failures = result.claim, result.claim.outlook, 0
        engine.clock.set(outlook.now, result.asked, result.answered)
        for run_id in result.lost:
            held[run_id].disown()
        for row in claim.runs:
            engine.adopt(row, result.histories.get(row.id, []), result.inboxes.pop(row.id, None))
        for run_id, inbox in result.inboxes.items():
            held[run_id].receive(inbox)
        self.known_at, self._more = outlook.now, len(claim.runs) == limit
        waiting, self.waiting = self.waiting, {}
        for run in waiting:
            run.wake()
        if not engine.closing:
            self._plan(outlook, bool(claim.runs))

    def _rested(self) -> None:
        self._resting = False
        self._engine.stir()

    def _plan(self, outlook: Outlook, claimed: bool) -> None:
        engine, now, chores = self._engine, outlook.now, []
        if outlook.signal is not None:
            chores.append(relaying.relay)
        if outlook.cascade is not None:
            chores.append(relaying.cascade)
        if outlook.gate_at is not None and outlook.gate_at <= now:
            chores.append(permits.admit)
        if outlook.schedule_at is not None and outlook.schedule_at <= now:
            names = [each.name for each in engine.settings.schedules]
            chores.append(lambda session: scheduling.fire(session, engine.db.ids, names))
        if chores and not self._choring:
            self._choring = True
            engine.host.store(lambda: [engine.db.write(chore) for chore in chores], self._chores_done)
        if outlook.wake_at is not None and outlook.wake_at <= now:
            self.expect(now if claimed else now + _LOCKED)
        for at in (outlook.wake_at, outlook.gate_at, outlook.schedule_at):
            if at is not None and at > now:
                self.expect(at)

    def _chores_done(self, result: list[bool] | Exception) -> None:
        self._choring = False
        if isinstance(result, BaseException):
            self._complain("pass on signals, permits or ticks", result, True)
            self.expect(self._engine.clock.now() + SECOND)
        elif any(result):
            self.wanted = True
        else:
            self.expect(self._engine.clock.now() + _LOCKED)
        self._engine.stir()

    @staticmethod
    def _complain(doing: str, error: BaseException, first: bool) -> None:
        if not isinstance(error, DatabaseUnavailable):
            log.error("Could not %s.", doing, exc_info=error)
        elif first:
            log.warning("Could not %s, and will try again: %s", doing, error)
