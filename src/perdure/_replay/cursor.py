"""Matches the calls of a body to its history, moving only forward, up to the frontier: the history's end.

Anchors must match in name, arguments and order. Between two of them, idempotent steps and timers may come and go.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice

from perdure._model import call_events as on
from perdure._model.records import GroupRecord, Record, TimerRecord
from perdure._replay import format_1
from perdure._replay.commands import Command, Diverged, Sleep
from perdure._replay.edits import Edits
from perdure._replay.history import (
    History,
    Key,
    Order,
    call_key,
    is_anchor,
    is_plain_timer,
    is_step,
    is_timer,
    outcome_key,
    series_of,
)
from perdure._replay.lookahead import Lookahead, Upcoming
from perdure._replay.pending import Pending
from perdure._replay.readings import Readings
from perdure._replay.removals import Removals
from perdure._replay.spares import Spares, has_happened
from perdure._replay.timers import Timers, end_of

_MOST_ELAPSED = 100  # new timers with no stored call between them; more is a loop that needs time to pass


class HistoryCursor:
    """Raises `Diverged` as soon as the code does not fit. It changes no entry: what it assumes goes to `edits`."""

    def __init__(
        self, records: list[Record], accepting: bool, spares: Spares, look_ahead: Callable[[Lookahead], Upcoming]
    ) -> None:
        self._abandoned, self._unplaced = format_1.interpret(records)
        self.history = History((each for each in records if each.position not in self._unplaced), self._abandoned)
        self.edits = Edits(records, accepting)
        self.timers = Timers(self.edits, records[0].created_at)
        self._spares = spares
        for record in records:
            if record.position in self._unplaced or (record.aside and has_happened(record)):
                spares.add(record)
        self._trail: list[tuple[int, Record]] = []  # what has been delivered, and to which call
        self._readings = Readings(self.history, self._trail, look_ahead)
        self._matched: dict[int, Pending] = {}  # by position
        self._new: dict[int, Pending] = {}  # by number: calls that have to be made before the replay can go past them
        self._removals = Removals(self.history, self.edits, self.timers, spares, self._abandoned)
        self._calls = Order(records[-1].position + 1)
        self._outcomes = Order(records[-1].position + 1)
        self._elapsed_in_a_row = 0
        self._ready: Pending | None = None  # a timer that counts as elapsed
        self._cancel: Record | None = None  # which has been delivered, until the body makes its next call
        self._put_off = False  # a writer or a child gave the body its outcome first
        self._now = 0

    @property
    def behind(self) -> bool:
        """Whether an earlier pass got further than this one has, if only to a call that is still open."""
        return self.history.next_call is not None or self.history.next_outcome is not None

    # Calls

    def match(self, calls: list[Pending], now: int) -> None:
        """The body is idle, and has made `calls` since it last was."""
        self._now = now
        for call in calls:
            self._cancel = None
            alone = not call.concurrent
            # Beside others, a call matches by name. Its order is checked as the outcomes are delivered.
            end = self.history.next_anchor if alone else self.history.cancel
            record = self.history.find(call.command, end, alone=alone)
            if record is None and self.edits.accepting:
                record = self._find_with_consent(call.command, alone)
            if record is not None:
                self._take(call, record, alone)
            elif alone and isinstance(call.command, Sleep) and self.behind:
                self._other_timer(call, call.command)
            else:
                self._add(call, alone)

    def _find_with_consent(self, command: Command, alone: bool) -> Record | None:
        """Stored outcomes are used by name, whichever anchors lie between."""
        if not is_anchor(command):
            return self.history.find(command, self.history.cancel, alone=alone)
        if self._spares.find(command) is not None:
            return None
        namesakes = self.history.namesakes(command.label, self.history.cancel)
        return next((each for each in namesakes if not each.aside), None)

    def _take(self, call: Pending, record: Record, alone: bool) -> None:
        command = call.command
        if self.edits.accepting or record.position in self.edits.ticks:
            self._compare(command, record)
        self._settle_elapsed(record)
        if record.aside:
            self._removals.note_added(command)
            self._spares.remove(record)
            self.edits.change(record, aside=False)
        if alone:
            self._removals.up_to(record, _waits_for(call))
        self._use(record)
        call.record, call.name = record, record.name
        self._matched[record.position] = call
        if not isinstance(command, Sleep):
            self.timers.count_from(self.timers.due if record.aside else 0)
            if command.posted and not record.aside:  # any other call's outcome moves that on
                self.timers.count_from(record.stamp or record.created_at)
        elif alone and isinstance(record, TimerRecord):
            self.timers.matched(command, record)
        elif isinstance(record, TimerRecord):
            self.timers.matched_beside_others(command, record)
        if is_anchor(record):
            self._removals.note_anchor()
        if record.delivered is None and self._was_left_behind(record):
            self._new[call.number] = call

    def _compare(self, command: Command, record: Record) -> None:
        if not is_timer(command):
            self.edits.compare(command, record)
        if self.edits.accepting and isinstance(record, GroupRecord):
            record.accepted = True  # at once, since its source is compared when its outcome is delivered
            self.edits.change(record)

    def _was_left_behind(self, record: Record) -> bool:
        """Whether an unfinished call lies behind the frontier, rather than at it."""
        if is_anchor(record):
            inserted = len(record.place) > 1  # and not merely moved to what was then the end
            if inserted and (cancel := self.history.cancel) and series_of(record.place) <= cancel.position:
                return False  # it was open when the cancellation came, and so is to be told of that
            return inserted and not record.aside and record.state != "cancelled"
        return record.aside or record.position in self._abandoned

    def _use(self, record: Record) -> None:
        self.history.remove(record)
        self._calls.met.append(call_key(record))
        self._elapsed_in_a_row = 0

    def _add(self, call: Pending, alone: bool) -> None:
        command = call.command
        self._settle_elapsed(None)
        if self.behind and not is_timer(command):
            self._removals.note_added(command)
        if alone and is_anchor(command) and not self._may_insert(command):
            self._removals.up_to(None, _waits_for(call))
        if self.behind:
            call.place = self._call_place()
            self._new[call.number] = call

    def _call_place(self) -> Key:
        """For a new call. It stays ahead of the next anchor, which is as far as a later pass will look for it."""
        anchor = self.history.next_anchor
        return self._calls.insert(None if anchor is None else call_key(anchor))

    def _outcome_place(self) -> Key:
        """For a new outcome. It stays ahead of those that the body has yet to get, or a later pass would miss them."""
        head = self.history.next_outcome
        return self._outcomes.insert(None if head is None else outcome_key(head))

    def _may_insert(self, anchor: Command) -> bool:
        """Whether a new anchor may be made short of the frontier."""
        spare = self._spares.find(anchor)
        if spare is not None and spare.position in self._unplaced and not spare.aside:
            return True
        cancel = self.history.cancel
        if cancel is not None and cancel.accepted and cancel is self.history.next_anchor:
            return True
        return self.edits.accepting and self.history.next_anchor is not None and self.history.next_outcome is not None

    # Timers with no exact match

    def _other_timer(self, call: Pending, command: Sleep) -> None:
        elapsed = self.timers.elapsed
        previous = next((each.like for each in reversed(elapsed) if each.like), None)
        following = self.history.expected_after(previous)
        like = following if is_plain_timer(following) and following.delivered is not None else None
        if not elapsed and is_plain_timer(following):
            self.timers.come_to(following)
        due = end_of(command, self.timers.due)
        if self._readings.waits_at_timer(due, self._now, like, following, accepting=self.edits.accepting):
            self._wait_at(call, command)
            return
        self._elapsed_in_a_row += like is None
        if self._elapsed_in_a_row > _MOST_ELAPSED:
            raise Diverged(f"The code now goes round a new loop of {command.label}, at a point that the run has passed")
        self.timers.count_as_elapsed(call, command, like)
        call.record = Record(0, call.name, command.kind, 0, state="completed", stamp=like.stamp if like else None)
        self._ready = call

    def _wait_at(self, call: Pending, command: Sleep) -> None:
        """This timer is the frontier: it takes the place of the one that was open, or that a cancellation met."""
        cancel = self.history.cancel
        last = next((each for each in reversed(self.history.before(cancel)) if not each.aside), None)
        if is_plain_timer(last) and last.state != "completed":
            self._take(call, last, alone=True)
        elif cancel is not None:
            self._add(call, alone=True)
        else:
            self._settle_elapsed(None, to_the_end=True)
            self._removals.up_to(None, _waits_for(call))
            self.timers.begin(call, command)

    def _settle_elapsed(self, reached: Record | None, *, to_the_end: bool = False) -> None:
        """The cursor moves on, so it is now known which of the last timers are new, and which are changed."""
        if not self.timers.elapsed:
            return
        for timer in self.timers.take_elapsed():
            like = timer.like
            if like is not None and (to_the_end or (reached is not None and call_key(like) < call_key(reached))):
                self._removals.up_to(like, _waits_for(timer.call))
                self._use(like)
                self._delivered(like)
                self.timers.matched(timer.command, like)
                continue
            timer.call.place = self._call_place()
            delivered, *place = self._outcome_place()
            self.timers.added(timer, delivered=delivered, outcome_place=place, stamp=like and like.stamp)

    # Outcomes

    def next(self, awaited: Mapping[int, Pending]) -> Pending | Record | None:
        """The call whose stored outcome is delivered now, or the stored cancellation. None if the body must wait."""
        history = self.history
        if (elapsed := self._ready) is not None:
            self._ready = None
            return self._deliver(elapsed)
        while True:
            if len(awaited) == 1 and self._is_answered(only := next(iter(awaited.values()))):
                return self._deliver(only)
            head = history.next_outcome
            if head is not None and (call := self._matched.get(head.position)) and not call.done():
                return self._deliver(call)
            if head is None and history.next_call is None:
                return None
            if self._runs_first(awaited, head):
                if self._vet_new_steps(head):
                    return None
                continue
            instead = _waits_for(*islice(awaited.values(), 5))
            if head is None:
                self._removals.up_to(None, instead)
            elif head.kind == "cancel":
                return self._deliver_cancel(head, instead)
            elif head in history:
                self._removals.pass_over(head, instead)
            else:
                if not is_step(head):
                    self._removals.refuse(head, instead)
                history.remove_outcome(head)

    def _is_answered(self, call: Pending) -> bool:
        record, cancel = call.record, self.history.cancel
        if record is None or record.delivered is None:
            return False
        if call.concurrent and not self.history.is_near(record):
            return False  # it was matched by name, and would overtake an anchor that had ended before it was made
        return cancel is None or outcome_key(record) < outcome_key(cancel)

    def _deliver(self, call: Pending) -> Pending:
        record = call.record
        assert record is not None
        self._trail.append((call.number, record))
        if self._cancel is not None and call.stopping and record.state != "cancelled":
            self._put_off = True
        if self._matched.pop(record.position, None) is not None:
            self._delivered(record)
            if not is_timer(record) or call.concurrent:
                self.timers.count_from(max(self.timers.due, record.stamp or 0))
        return call

    def _delivered(self, record: Record) -> None:
        self.history.remove_outcome(record)
        self._outcomes.met.append(outcome_key(record))

    def _deliver_cancel(self, cancel: Record, instead: str) -> Record:
        unmet = [each for each in self._new.values() if not each.done() and each.record is None]
        if not cancel.accepted and any(not (is_timer(each.command) and each.concurrent) for each in unmet):
            self._removals.refuse(cancel, instead)
        self._removals.up_to(cancel, instead)
        self._use(cancel)
        self._delivered(cancel)
        self._removals.note_anchor()
        self._trail.append((0, cancel))
        self.timers.count_from(cancel.stamp or 0)
        self._cancel = cancel
        return cancel

    # New calls behind the frontier

    def may_open(self, call: Pending) -> bool:
        """Whether a call with no stored outcome is made now, although the pass has yet to reach the frontier."""
        if call.number not in self._new or call.command.posted:  # whose outcome the pass would wait for in vain
            return False
        if is_anchor(call.command):
            return self._may_insert(call.command) if call.record is None else is_anchor(call.record)
        return True

    def _runs_first(self, awaited: Mapping[int, Pending], head: Record | None) -> bool:
        new = [each for each in self._new.values() if not each.done() and self.may_open(each)]
        if any(is_step(each.command) for each in new):
            return True
        if head is not None and head.kind == "cancel":
            return any(is_anchor(each.command) and each.record is not None for each in new)
        if any(is_anchor(each.command) for each in new):
            if self.edits.accepting:
                for record in self.history.before(None):  # the new write may be one of these under another name
                    self.edits.need_consent(record, f"The code calls {new[0].name} before {record.name}")
            return True
        return head is not None and bool(new) and len(new) == len(awaited)

    def _vet_new_steps(self, head: Record | None) -> bool:
        """Whether the new steps are really additions. If not, one has been matched, or the frontier reached."""
        for call in list(self._new.values()):
            command = call.command
            if call.done() or not is_step(command):
                continue
            if call.record is None and (record := self._readings.changed_step(command, alone=not call.concurrent)):
                self.edits.compare(command, record)
                del self._new[call.number]
                self._removals.forget_added(command)
                self._take(call, record, not call.concurrent)
                return False
            if self._readings.ends_the_history(command, owes_time=self.timers.unserved):
                self._removals.up_to(None, _waits_for(call))
                return False
            raced = call.record is None and head is not None and is_step(head) and self._is_raced(head)
            if head is not None and raced and self._readings.wins_a_race(command, call.number, head):
                self.edits.need_consent(head, f"{call.name} would now win a race that {head.name} won")
        return True

    def _is_raced(self, head: Record) -> bool:
        """Whether a call that was made together with `head` is still waiting for its outcome."""
        rivals = (each.record for each in self._matched.values() if each.record and not each.done())
        return any(rival.created_at == head.created_at for rival in rivals)

    def opened(self, call: Pending) -> None:
        """A new call behind the frontier is being made. Its entry stays aside until the pass has reached that."""
        record = call.record
        assert record is not None
        if not is_anchor(record) and record.position not in self._matched:
            record.aside = True
            self.edits.change(record, aside=False)
            self.edits.assumed.append(f"the new {call.command.label} is run")

    def place_outcome(self, call: Pending) -> None:
        """An outcome that comes in behind the frontier goes where it was delivered."""
        record = call.record
        assert record is not None
        delivered, *record.outcome_place = self._outcome_place()
        record.delivered = delivered
        self._trail.append((call.number, record))
        self._new.pop(call.number, None)

    # The frontier

    def reach_frontier(self, instead: str) -> tuple[TimerRecord | None, int] | None:
        """The body has ended, or waits for what no earlier pass got beyond. Gives the timer that the run still owes."""
        self._settle_elapsed(None, to_the_end=True)
        if self._cancel is not None and self._put_off and self.history.next_call is not None:
            # It came at the next await, which has no entry. Only the clean-up that followed shows where that was.
            self._removals.refuse(self._cancel, instead)
        self._removals.up_to(None, instead)
        for call in self._new.values():
            if call.record is None and call.cancelled():  # without an entry, it would take a later namesake's
                self.edits.add(call, on.Settled("cancelled", None, self._now))
        return self.timers.at_frontier(self._now)


def _waits_for(*calls: Pending) -> str:
    return f"waits for {', '.join(call.name for call in calls) or 'nothing'}"
