"""The stored calls of a run in their two orders: as the body made them, and as it saw their outcomes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TypeGuard

from perdure._model.records import Record, TimerRecord
from perdure._replay.commands import Command, Sleep

Key = tuple[int, ...]

_STEPS = ("step", "wait_until", "repeat")
_TIMERS = ("sleep", "timer")
_COMPARED = 16  # namesakes whose arguments are compared by value; beyond them, only the same text is found


def is_step(call: Record | Command) -> bool:
    """Whether it counts as an idempotent step, which changed code may add or remove."""
    return call.kind in _STEPS and call.contract == "idempotent"


def is_timer(call: Record | Command) -> bool:
    return call.kind in _TIMERS


def is_plain_timer(record: Record | None) -> TypeGuard[TimerRecord]:
    return isinstance(record, TimerRecord) and not record.concurrent


def is_anchor(call: Record | Command) -> bool:
    """A write, an event, a child, a cancellation, and any kind of call that is added later."""
    return not is_step(call) and not is_timer(call)


def split_name(name: str) -> tuple[str, int]:
    """`charge#2` is the second call with the label `charge`. A `#` that is a part of a label is doubled."""
    label, mark, number = name.rpartition("#")
    if mark and number.isdecimal() and (len(label) - len(label.rstrip("#"))) % 2 == 0:
        return label, int(number)
    return name, 1


def label_of(record: Record) -> str:
    """What a call must be labelled to match it. A timer keeps its name when changed code gives it another length."""
    return (isinstance(record, TimerRecord) and record.stands_for) or split_name(record.name)[0]


def call_key(record: Record) -> Key:
    return tuple(record.place) or (record.position,)


def last_position(record: Record) -> int:
    """An entry that was moved to the end of the order of calls has used up a position there."""
    return max(record.position, record.place[0]) if record.place else record.position


def outcome_key(record: Record) -> Key:
    return record.delivered or 0, *record.outcome_place


def key_after(key: Key, series: int) -> Key:
    """A key that sorts right after `key`, so that no other entry need be renumbered.

    A pass numbers all that it inserts in one `series`, which is higher than those of earlier passes.
    """
    if len(key) > 2 and key[-2] == -series:
        return *key[:-1], key[-1] + 1
    return *key, -series, 1


def series_of(key: Sequence[int]) -> int:
    """Of a key from `key_after`: the first position that was free when the pass that inserted it began."""
    return -key[-2]


class Order:
    """How far a pass has come in one of the two orders. It may meet calls that were made together out of turn."""

    def __init__(self, series: int) -> None:
        self.met: list[Key] = []  # those that `_last` does not yet take into account
        self._series = series
        self._last: Key = (0,)

    def insert(self, end: Key | None) -> Key:
        """A key for a new entry: after all that the pass has met and inserted, apart from what lies beyond `end`."""
        last = max((self._last, *(key for key in self.met if end is None or key < end)))
        self.met = [key for key in self.met if key > last]
        self._last = key_after(last, self._series)
        return self._last


class History:
    """What a pass has yet to match or pass over. Entries only ever leave it, so each question costs O(1) on average.

    An entry that is *aside* can be matched, but is not expected: the code that last fitted did not ask for it.
    """

    def __init__(self, records: Iterable[Record], abandoned: Container[int]) -> None:
        self._calls = sorted((each for each in records if each.kind not in ("tick", "patch")), key=call_key)
        self._left = {record.position: index for index, record in enumerate(self._calls)}
        self._expected = deque(each for each in self._calls if not each.aside)
        self._anchors = deque(each for each in self._expected if is_anchor(each) and each.position not in abandoned)
        self._outcomes = deque(sorted((each for each in self._calls if each.delivered is not None), key=outcome_key))
        self._unseen = {record.position for record in self._outcomes}
        self._start = 0
        self._cancel = next((each for each in self._outcomes if each.kind == "cancel"), None)
        self.last_delivered = outcome_key(self._outcomes[-1])[0] if self._outcomes else 0

    def __len__(self) -> int:
        return len(self._left)

    def __contains__(self, record: Record) -> bool:
        return record.position in self._left

    def remove(self, record: Record) -> None:
        del self._left[record.position]

    def remove_outcome(self, record: Record) -> None:
        self._unseen.discard(record.position)

    @property
    def next_call(self) -> Record | None:
        return self._first(self._expected)

    @property
    def last_call(self) -> Record | None:
        while self._expected and self._expected[-1] not in self:
            self._expected.pop()
        return self._expected[-1] if self._expected else None

    @property
    def next_anchor(self) -> Record | None:
        return self._first(self._anchors)

    @property
    def cancel(self) -> Record | None:
        """The stored cancellation, until the body has been told."""
        return self._cancel if self._cancel is not None and self._cancel in self else None

    @property
    def next_outcome(self) -> Record | None:
        outcomes = self._outcomes
        while outcomes and outcomes[0].position not in self._unseen:
            outcomes.popleft()
        for record in outcomes:
            if record.position in self._unseen and not (record.aside and record in self):
                return record
        return None

    def before(self, end: Record | None) -> list[Record]:
        """What is left ahead of `end`, or all that is left."""
        while self._start < len(self._calls) and self._calls[self._start] not in self:
            self._start += 1
        return [each for each in self._calls[self._start : self._index(end)] if each in self]

    def expected_after(self, record: Record | None) -> Record | None:
        """The entry that is expected after `record`, or first."""
        if record is None:
            return self.next_call
        later = (self._calls[index] for index in range(self._index(record) + 1, len(self._calls)))
        return next((each for each in later if each in self and not each.aside), None)

    def find(self, command: Command, end: Record | None, *, alone: bool) -> Record | None:
        """The first entry, up to and including `end`, that is this very call.

        The expected one comes first, so the code that last fitted always gets the entries that it had.
        """
        expected = self.next_call
        if expected is not None and label_of(expected) == command.label and _fits(command, expected, alone):
            return expected
        text = command.input()
        same_text = self._up_to(self._by_input.get((command.label, text)), end)
        found = chain(islice(self.namesakes(command.label, end), _COMPARED), same_text)
        record = next((each for each in found if _fits(command, each, alone)), None)
        if alone and is_plain_timer(expected) and isinstance(record, TimerRecord) and record.concurrent:
            return None  # the expected timer has been given the length that a later timeout happens to have
        return None if record is None or not (alone or is_anchor(record) or self.is_near(record)) else record

    def is_near(self, record: Record) -> bool:
        """Whether the call was made before the body had the outcome of the next anchor, perhaps in another task."""
        anchor = self.next_anchor
        if anchor is None or anchor.stamp is None or call_key(record) < call_key(anchor):
            return True
        return record.created_at < anchor.stamp or record.created_at <= anchor.created_at

    def namesakes(self, label: str, end: Record | None) -> Iterator[Record]:
        return self._up_to(self._by_label.get(label), end)

    def _up_to(self, records: deque[Record] | None, end: Record | None) -> Iterator[Record]:
        if records and self._first(records):
            last = self._index(end)
            for record in records:
                if (index := self._left.get(record.position)) is not None:
                    if index > last:
                        return
                    yield record

    def _first(self, records: deque[Record]) -> Record | None:
        while records and records[0].position not in self._left:
            records.popleft()
        return records[0] if records else None

    def _index(self, record: Record | None) -> int:
        return len(self._calls) if record is None else self._left[record.position]

    @cached_property
    def _by_label(self) -> dict[str, deque[Record]]:
        found = defaultdict[str, deque[Record]](deque)
        for record in self._calls:
            found[label_of(record)].append(record)
        return found

    @cached_property
    def _by_input(self) -> dict[tuple[str, str | None], deque[Record]]:
        found = defaultdict[tuple[str, str | None], deque[Record]](deque)
        for record in self._calls:
            found[label_of(record), record.input].append(record)
        return found


def _fits(command: Command, record: Record, alone: bool) -> bool:
    if isinstance(command, Sleep) and isinstance(record, TimerRecord):
        # A wait that the run gave up, or a timeout that was not needed, says nothing of when a plain wait ends.
        given_up = record.aside or (record.state == "cancelled" and record.concurrent)
        return not (alone and given_up and record.delivered is None)
    return record.kind == command.kind and command.differs(record) is None
