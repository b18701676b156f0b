"""A run in the hands of a worker: its body, the activities that carry out its calls, and its changes."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import logging
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any

from perdure._model import decide
from perdure._model.errors import DatabaseError
from perdure._model.records import Ending, Record, RunRow, merged
from perdure._model.times import SECOND
from perdure._replay.context import as_json
from perdure._replay.execution import Execution, Halted
from perdure._store import mail
from perdure._store.claiming import Inbox
from perdure._store.committing import Extras, Receipt, Release, Transition
from perdure._worker import calls, tenure
from perdure._worker.activity import PARK, TIMER, TURN, Activity
from perdure._worker.changes import Changes
from perdure._worker.mailbox import Mailbox

if TYPE_CHECKING:
    from perdure._worker.engine import Engine
    from perdure._worker.flight import Flight

log = logging.getLogger("perdure.worker")

_order = itertools.count()
_DELIVERIES = 1000  # in one go, before the other runs get a turn


class Held:
    execution: Execution | None = None
    begun = False
    closing = False  # it is to be handed back as soon as nothing holds it
    released = False  # its last transition has been made
    retired = False  # and has been committed or refused
    disowned = False  # the database says that it is another's
    holding = blocked = 0  # activities that hold the run; that need a person
    context_changed = False
    _awake = _ended = False
    _timer: asyncio.TimerHandle | None = None
    _timer_at = 0
    _shown: dict[str, str] | None = None

    def __init__(self, engine: Engine, row: RunRow, history: list[Any], inbox: Inbox | None) -> None:
        self.engine, self.row, self.losses = engine, row, row.losses
        self.now = engine.clock.now
        self.notes = row.read_notes()
        self.records: list[Record] = []
        self.changes, self.mailbox = Changes(row), Mailbox(row.mail)
        self.permits: dict[str, bool] = dict(inbox.permits) if inbox else {}
        self.activities: dict[int, Activity] = {}  # by position
        self.poked: deque[Activity] = deque()
        self.turns: deque[tuple[Activity, int]] = deque()
        self.settled: deque[Activity] = deque()
        self._timed: list[tuple[int, int, int, Activity, int]] = []
        self._history, self._inboxes = history, [inbox] if inbox else []
        self._context = row.context or "{}"

    # For activities

    def save(self, record: Record) -> None:
        self.changes.records[record.lane, record.position] = record
        self.engine.committer.changed[self] = None

    def extras(self) -> Extras:
        self.engine.committer.changed[self] = None
        if self.changes.extras is None:
            self.changes.extras = Extras()
        return self.changes.extras

    def revisit(self, record: Record) -> None:
        """Something from outside has changed the record."""
        self.save(record)
        if activity := self.activities.get(record.notes.get("owner", 0) if record.kind == "tick" else record.position):
            activity.poke()

    def progressed(self) -> None:
        tenure.progressed(self)

    def labels(self, record: Record | None = None) -> dict[str, object]:
        attempt = record.attempts[-1].number if record and record.attempts else None
        return {
            "run_id": self.row.id,
            "workflow": self.row.workflow,
            "step": record and record.name,
            "attempt": attempt,
        }

    @property
    def frozen(self) -> bool:
        """A person is needed, so the body is told nothing more, and nothing more is started."""
        return self.blocked > 0 or (self.execution is not None and isinstance(self.execution.ending, Halted))

    # For the engine

    def wake(self) -> None:
        if not self._awake:
            self._awake = True
            self.engine.wake(self)

    def receive(self, inbox: Inbox) -> None:
        self._inboxes.append(inbox)
        if self.begun:
            self.wake()

    def hand_back(self, *, now: bool = False) -> None:
        self.closing = True
        if now and not self.released:
            self.advance()
            if not self.released:
                self.release(Release("queued", None, None, None, None, 0))
        self.poked += self.activities.values()
        self.wake()

    def advance(self) -> None:
        try:
            if not self.released:
                self._advance()
        except Exception as error:
            log.exception("Run %s could not be advanced.", self.row.id, extra=self.labels())
            self._abort(f"{type(error).__name__}: {error!s:.500}")
        self._awake = False

    def landed(self, flight: Flight) -> None:
        activity, ending = flight.activity, flight.ending
        assert ending is not None
        activity.flights.remove(flight)
        if flight.step.writer and flight.is_attempt:
            self.changes.endings.append((flight.record.name, ending))
        if self.released:
            if self.retired:
                self._report_endings()
            self.engine.stir()
            return
        if flight.abandoned and flight.is_attempt and decide.learn(flight.record, ending):
            self.save(flight.record)
        activity.poke()

    def take_transition(self) -> Transition | None:
        changes, execution = self.changes, self.execution
        if self.retired:
            return None
        if execution is not None and (
            self.context_changed or (execution.values is not self._shown and not self.released)
        ):
            self.show_context(execution)
        return changes.take(self.losses)

    def show_context(self, execution: Execution) -> None:
        """A pass that has not caught up with the history knows less than what is stored."""
        self._shown, self.context_changed = execution.values, False
        if (execution.script and execution.script.remaining) or not (execution.values or self.records):
            return
        values = execution.values
        for activity in self.activities.values():
            if activity.record.kind != "step":
                values = merged(values, activity.record.notes.get("writes"))
        text = as_json(values) if values else "{}"
        if text != self._context:
            self._context = self.changes.context = text
            self.changes.touches_run = True

    def committed(self, transition: Transition, receipt: Receipt, safe_until: float) -> None:
        if isinstance(receipt, DatabaseError):
            log.error("A transition of run %s was refused: %s", self.row.id, receipt, extra=self.labels())
            self.changes.outstanding = False
            if transition.release and transition.release.reason == "engine_error":
                self.retire()
            else:
                self._abort(str(receipt))
            return
        if receipt in ("stale", "busy"):
            if not transition.release:
                log.warning("Run %s was taken from this worker.", self.row.id, extra=self.labels())
            self.retire()
            return
        after = self.changes.applied()
        if transition.extras:
            self.engine.claimer.wanted = True
        if transition.release is not None:
            self.retire()
            tenure.released(self, transition.release, requeued=receipt == "requeued")
        elif self.disowned:
            self.retire()
        else:
            self.engine.committer.changed[self] = None
            for then in after:
                then(safe_until)

    def disown(self) -> None:
        self.disowned = True
        if not self.changes.outstanding:
            self.retire()

    def release(self, release: Release) -> None:
        self.changes.release = release
        self.engine.committer.changed[self] = None
        self._stop()

    def retire(self) -> None:
        if not self.retired:
            self._stop()
            self.retired = True
            if self.engine.held.get(self.row.id) is self:
                del self.engine.held[self.row.id]
            self._report_endings()

    # Moving on

    def _advance(self) -> None:
        if not self.begun:
            self.begun = True
            self.records, self._history = [Record.from_row(row) for row in self._history], []
            if not tenure.begin(self):
                return
        execution = self.execution
        assert execution is not None
        if self._inboxes:
            self.read_mail()
        poked, budget = self.poked, _DELIVERIES
        while True:
            if execution.opened or execution.stopped or (execution.ending and not self._ended):
                self._follow(execution)
            if poked:
                self._resume(poked.popleft(), False)
            elif self.frozen:
                break
            elif self.settled and execution.ending is None:
                self._deliver(execution, self.settled.popleft())
                if not (budget := budget - 1):
                    self.engine.host.loop.call_soon(self.wake)
                    return
            elif self._timed and (due := self._next_due()):
                self._resume(due, True)
            elif self.turns and not self.closing:
                activity, serial = self.turns.popleft()
                if serial == activity.serial:
                    self._resume(activity, True)
            else:
                break
        if (self.holding or not tenure.rest(self, execution)) and self._timed:
            self._set_timer()

    def read_mail(self) -> None:
        inboxes, self._inboxes = self._inboxes, []
        for inbox in inboxes:
            self.mailbox.count = max(self.mailbox.count, inbox.mail)
            self.mailbox.take_in(self, inbox.messages)
            calls.notice_permits(self, inbox.permits)
        if self.execution is not None:
            calls.notice_cancel(self)

    def _follow(self, execution: Execution) -> None:
        """Catch up with what the body has done."""
        opened, stopped, execution.opened, execution.stopped = execution.opened, execution.stopped, [], []
        for pending in opened:
            assert pending.record is not None
            activity = pending.activity = self.activities[pending.record.position] = Activity(
                self, pending, pending.record
            )
            activity.stopped = pending.stopping
            activity.steps = calls.carry_out(activity)
            self.poked.append(activity)
        for pending in stopped:
            if pending.activity is not None:
                pending.activity.stopped = True
                self.poked.append(pending.activity)
        if execution.ending is not None and not self._ended:
            self._ended = True
            for activity in self.activities.values():
                if not activity.stopped and not isinstance(execution.ending, Halted):
                    activity.stopped = activity.orphaned = True
                self.poked.append(activity)

    def _resume(self, activity: Activity, came: bool) -> None:
        steps = activity.steps
        if steps is None:
            return
        self.holding -= activity.wait.holds
        activity.serial += 1
        try:
            wait = activity.wait = steps.send(came if activity.serial > 1 else None)  # type: ignore[arg-type]
        except StopIteration:
            activity.steps, activity.wait = None, PARK
            del self.activities[activity.record.position]
            if activity.pending is not None:
                activity.pending.activity = None
                if activity.record.settled:
                    self.settled.append(activity)
            return
        if wait is TURN:
            self.turns.append((activity, activity.serial))
            return
        self.holding += wait.holds
        if wait.at is not None:
            heapq.heappush(self._timed, (wait.at, wait.rank, next(_order), activity, activity.serial))

    def _deliver(self, execution: Execution, activity: Activity) -> None:
        pending = activity.pending
        if pending is not None and not pending.done():
            for observer in self.engine.observers:
                observer.delivered(self.row, activity.record)
            execution.deliver(pending, self.now())

    def next_time(self) -> int | None:
        timed = self._timed
        while timed and timed[0][4] != timed[0][3].serial:
            heapq.heappop(timed)
        return timed[0][0] if timed else None

    def _next_due(self) -> Activity | None:
        at = self.next_time()
        if at is None:
            return None
        if self._timed[0][1] == TIMER:
            if at > self.now():
                return None
            claimer = self.engine.claimer
            if self.mailbox.receivers and at > claimer.known_at:
                # An event that was sent before this timer was due may not have been fetched yet.
                claimer.waiting[self], claimer.wanted = None, True
                return None
        return heapq.heappop(self._timed)[3]

    def _set_timer(self) -> None:
        at = self.next_time()
        if self.frozen:  # nothing falls due for the body, but what holds the run must still end
            at = min(
                (each.wait.at for each in self.activities.values() if each.wait.holds and each.wait.at), default=None
            )
        if at is None or self in self.engine.claimer.waiting or (self._timer is not None and self._timer_at <= at):
            return
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._timer_at = self.engine.host.loop.call_later((at - self.now()) / SECOND, self._time_up), at

    def _time_up(self) -> None:
        self._timer = None
        if self.frozen:
            self.poked += [each for each in self.activities.values() if each.wait.holds]
        self.wake()

    # Letting go

    def _abort(self, problem: str) -> None:
        self.changes.discard()
        self.context_changed = False
        detail = f"The engine could not go on with this run: {problem}"
        self.release(Release("stalled", "engine_error", detail, None, None, self.mailbox.count))

    def _stop(self) -> None:
        if self.released:
            return
        self.released = True
        if self._timer is not None:
            self._timer.cancel()
        for activity in self.activities.values():
            self.engine.slots.leave(activity)
            for flight in list(activity.flights):
                # A writer is left to finish, since its result is worth having.
                if flight.launched_at is None or not flight.step.writer:
                    flight.interrupt()
            activity.steps = None
        self.activities.clear()
        self.poked.clear()
        self.settled.clear()
        self.turns.clear()
        self._timed.clear()
        if self.execution is not None:
            self.execution.close()

    def _report_endings(self) -> None:
        endings: list[tuple[str, Ending]]
        endings, self.changes.endings = self.changes.endings, []
        for name, ending in endings:
            report = partial(mail.report_late, run_id=self.row.id, name=name, ending=ending)
            self.engine.persist(report, self._reported, write=True)

    def _reported(self, result: object) -> None:
        if isinstance(result, BaseException):
            log.error("A late result of run %s could not be stored: %s", self.row.id, result, extra=self.labels())
        self.engine.hint()
