"""A bounded read of one run's history."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from perdure._client.views import UNREADABLE, Entry
from perdure._model.limits import VALUE_BYTES
from perdure._model.records import BODY, Record
from perdure._model.times import as_datetime
from perdure._store import overview, reading, steering
from perdure._store.database import Session
from perdure._store.overview import CallRow

TICKS = 5  # of each repeat


@dataclass
class Call:
    position: int
    entry: Entry
    ticks: list[Entry] = field(default_factory=list)


@dataclass
class History:
    calls: list[Call]
    earlier: int | None  # the position of the last call before these, if there is one
    messages: list[Entry]
    more_messages: bool
    unknown: list[Entry]  # wherever in the history they lie


def read(session: Session, run_id: str, limit: int, last: int) -> History:
    rows = _latest(session, run_id, BODY, limit + 1, last)
    calls = [Call(row[1], _entry(row)) for row in rows[-limit:]]
    for call in calls:
        if call.entry.kind == "repeat":
            call.ticks = list(map(_entry, _latest(session, run_id, call.position, TICKS, overview.END)))
    messages = reading.messages(session, run_id, limit + 1)
    unknown = [
        Entry.of(record)
        for run in reading.runs(session, [run_id])
        for record in filter(None, map(_record, session.run("calls.unsettled", run_id=run_id).rows))
        if steering.needs_resolving(record, run)
    ]
    return History(
        # A repeat keeps an entry for its next tick, which is no call until it has been attempted.
        [call for call in calls if call.entry.kind != "tick" or call.entry.attempts],
        rows[0][1] if len(rows) > limit else None,
        list(map(Entry.of_message, messages[-limit:])),
        len(messages) > limit,
        unknown,
    )


def _latest(session: Session, run_id: str, lane: int, limit: int, last: int) -> list[CallRow]:
    return overview.latest_calls(session, [(run_id, lane)], limit, last, VALUE_BYTES)[run_id, lane]


def _record(row: Any) -> Record | None:
    try:
        return Record.from_row(row)
    except (ValueError, TypeError):
        return None


def _entry(row: CallRow) -> Entry:
    """A damaged row is shown as it stands, and spoils no other."""
    record = _record(row)
    return Entry.of(record) if record else Entry(row[2], row[3], UNREADABLE, as_datetime(0), details={"raw": row[-1]})
