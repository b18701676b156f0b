"""Adding to a history: the positions, names and entries of new calls, and the order of new outcomes."""

from __future__ import annotations

from collections.abc import Callable

from perdure._model import call_events as on
from perdure._model import limits, storage
from perdure._model.records import Kind, Record, TimerRecord
from perdure._model.transitions import apply
from perdure._replay.endings import Halted
from perdure._replay.history import last_position, split_name
from perdure._replay.pending import Pending
from perdure._replay.rewinds import KEPT_WRITE, NO_REWINDS, Rewinds
from perdure._replay.spares import Spares


class Entries:
    """Positions start above `base` if there are no `records`."""

    def __init__(self, records: list[Record], base: int, save: Callable[[Record], None]) -> None:
        self.save = save
        self.rewinds = Rewinds(records) if records else NO_REWINDS
        self.spares = Spares(self.rewinds.kept)
        self.delivered = 0  # the place of the last outcome, once the pass has reached the frontier
        self.size = 0  # of the calls whose outcomes the body has had
        self._records = records
        self.position = max(map(last_position, records)) if records else base  # the last that has been given out
        self._counts = dict(self.rewinds.numbers)  # the highest number that each label has had
        for label, number in (split_name(record.name) for record in records):
            self._counts[label] = max(number, self._counts.get(label, 0))

    def next_name(self, label: str) -> str:
        count = self._counts[label] = self._counts.get(label, 0) + 1
        return label if count == 1 else f"{label}#{count}"

    def add(self, name: str, kind: Kind, now: int) -> Record:
        self.position += 1
        record = Record.new(self.position, name, kind, now)
        self._records.append(record)
        self.save(record)
        return record

    def obstacle(self, calls: list[Pending]) -> Halted | None:
        """Why the body may not make these calls, if it may not."""
        room = storage.current.get().history_bytes
        if len(self._records) + len(calls) > limits.HISTORY_ENTRIES or self.size > room:
            fix = "Use continue_as_new in long loops, and repeat or spawn_each for many calls."
            limit = f"{limits.HISTORY_ENTRIES:,} entries or {room >> 20} MB"
            return Halted("history_limit", f"The history is at its limit of {limit}. {fix}")
        if self.rewinds.markers and (problem := self.rewinds.objection(calls)):
            return Halted(KEPT_WRITE, problem)
        return None

    def enter(self, pending: Pending, now: int) -> Record:
        command = pending.command
        pending.name = self.next_name(command.label)
        record = pending.record = self.add(pending.name, command.kind, now)
        record.input = command.input()
        record.contract = command.contract
        if command.optional:
            record.optional = command.optional
        if pending.place:
            record.place = pending.place
        if pending.concurrent and isinstance(record, TimerRecord):
            record.concurrent = True
        return record

    def reuse(self, pending: Pending, now: int) -> bool:
        """Move the entry of the same call here, if the run has made it before, in another place."""
        record = pending.record = self.spares.find(pending.command)
        if record is None:
            return False
        self.spares.remove(record)
        if record.delivered is not None:
            apply(record, on.Withdrawn())
        self.position += 1
        pending.name = record.name
        record.place = pending.place or (self.position,)
        record.placed_at = now
        record.aside = False
        record.kept = None
        self.save(record)
        return True

    def number_outcome(self, record: Record, stamp: int) -> None:
        self.delivered += 1
        record.delivered = self.delivered
        record.stamp = stamp
        if record.outcome_place:
            record.outcome_place = ()
        self.save(record)
