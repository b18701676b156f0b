"""The activities of one held run, and the order in which they move."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections import deque
from typing import TYPE_CHECKING

from perdure._model.times import SECOND
from perdure._replay.execution import Execution, Halted
from perdure._worker import calls
from perdure._worker.activity import PARK, TIMER, TURN, Activity

if TYPE_CHECKING:
    from perdure._worker.held import Held

_order = itertools.count()
_DELIVERIES = 1000  # in one go, before the other runs get a turn


class Agenda:
    """First, whatever was poked looks around. Then outcomes are delivered, then what is due; new work comes last."""

    __slots__ = (
        "_ended", "_settled", "_timed", "_timer", "_timer_at", "_turns", "activities", "blocked", "halted", "holding",
        "moved_up_at", "poked",
    )  # fmt: skip

    def __init__(self) -> None:
        self.activities: dict[int, Activity] = {}  # by position
        self.poked: deque[Activity] = deque()
        self.holding = self.blocked = 0  # activities that hold the run; that need a person
        self.moved_up_at = 0  # when a call last gave a permit back
        self.halted = self._ended = False
        self._turns: deque[tuple[Activity, int]] = deque()
        self._settled: deque[Activity] = deque()
        self._timed: list[tuple[int, int, int, Activity, int]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0

    @property
    def frozen(self) -> bool:
        """A person is needed, so the body is told nothing more, and nothing more is started."""
        return self.blocked > 0 or self.halted

    def has_turn(self, run: Held) -> bool:
        """Whether a `TURN` would come at once, so that there is no need to wait for it."""
        return not (
            self.poked or self._timed or self._settled or self._turns or self.blocked or self.halted or run.closing
        )

    def work(self, run: Held, execution: Execution) -> bool:
        """Do all that can be done now. False if that was cut short, to go on in a moment."""
        poked, settled, budget = self.poked, self._settled, _DELIVERIES
        while True:
            if execution.opened or execution.stopped or (execution.ending and not self._ended):
                self._follow(run, execution)
            if poked:
                self._resume(poked.popleft(), False)
            elif self.blocked or self.halted:
                return True
            elif settled and not self._ended:
                # Not cut after a delivery, or a new entry could be stored before its activity has filled it in.
                if not (budget := budget - 1):
                    return False
                self._deliver(run, execution, settled.popleft())
            elif self._timed and (due := self._next_due(run)):
                self._resume(due, True)
            elif self._turns and not run.closing:
                activity, serial = self._turns.popleft()
                if serial == activity.serial:
                    self._resume(activity, True)
            else:
                return True

    def _deliver(self, run: Held, execution: Execution, activity: Activity) -> None:
        pending, record = activity.pending, activity.record
        if pending is None or pending.done():
            return
        if not record.settled or "plain" in record.notes:
            execution.opened.append(pending)  # news of it came in while it waited for its delivery
            return
        for observer in run.engine.observers:
            observer.delivered(run.row, record)
        execution.deliver(pending, run.now())
        if calls.CANCEL in self.activities:
            self.poked.append(self.activities[calls.CANCEL])

    def _follow(self, run: Held, execution: Execution) -> None:
        """Catch up with what the body has done."""
        for pending in execution.opened:
            record = pending.record
            assert record is not None
            activity = pending.activity = self.activities[record.position] = Activity(run, pending, record)
            activity.steps = calls.carry_out(activity)
            self.poked.append(activity)
        execution.opened.clear()
        for pending in execution.stopped:
            if pending.activity is not None:
                pending.activity.stopped = True
                self.poked.append(pending.activity)
        execution.stopped.clear()
        if execution.ending is not None and not self._ended:
            self._ended, self.halted = True, isinstance(execution.ending, Halted)
            for activity in self.activities.values():
                if not activity.stopped and not self.halted:
                    activity.stopped = activity.orphaned = True
                self.poked.append(activity)

    def _resume(self, activity: Activity, came: bool) -> None:
        steps = activity.steps
        if steps is None:
            return
        self.holding -= activity.wait.holds
        activity.serial += 1
        try:
            wait = steps.send(came if activity.serial > 1 else None)  # type: ignore[arg-type]
        except StopIteration:
            activity.steps, activity.wait = None, PARK
            del self.activities[activity.record.position]
            if activity.pending is not None:
                activity.pending.activity = None
                if activity.record.settled:
                    self._settled.append(activity)
            return
        activity.wait = wait
        if wait is TURN:
            self._turns.append((activity, activity.serial))
            return
        self.holding += wait.holds
        if wait.at is not None:
            heapq.heappush(self._timed, (wait.at, wait.rank, next(_order), activity, activity.serial))

    def next_time(self) -> int | None:
        timed = self._timed
        while timed and timed[0][4] != timed[0][3].serial:
            heapq.heappop(timed)
        return timed[0][0] if timed else None

    def _next_due(self, run: Held) -> Activity | None:
        at = self.next_time()
        if at is None:
            return None
        if self._timed[0][1] == TIMER:
            if at > run.now():
                return None
            claimer = run.engine.claimer
            if run.mailbox.receivers and at > claimer.known_at:
                # An event that was sent before this timer was due may not have been fetched yet.
                claimer.waiting[run], claimer.wanted = None, True
                return None
        return heapq.heappop(self._timed)[3]

    def set_timer(self, run: Held) -> None:
        if not self._timed or run in run.engine.claimer.waiting:
            return
        at = self.next_time()
        if self.frozen:  # nothing falls due for the body, but what holds the run must still end
            at = min(
                (each.wait.at for each in self.activities.values() if each.wait.holds and each.wait.at), default=None
            )
        if at is not None:
            self.wake_at(run, at)

    def wake_at(self, run: Held, at: int) -> None:
        if self._timer is not None and self._timer_at <= at:
            return
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._timer_at = run.engine.host.loop.call_later((at - run.now()) / SECOND, self._time_up, run), at

    def _time_up(self, run: Held) -> None:
        self._timer = None
        if self.frozen:
            self.poked += [each for each in self.activities.values() if each.wait.holds]
        run.wake()

    def clear(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        for activity in self.activities.values():
            activity.steps = None
            if activity.pending is not None:
                activity.pending.activity = None
        self._timer = None
        for each in (self.activities, self.poked, self._settled, self._turns, self._timed):
            each.clear()
