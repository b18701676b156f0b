"""One entry of a history, in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, get_args

from perdure._client.views import Entry, failure
from perdure._model.failures import Failure
from perdure._model.records import CallState, Kind, Record
from perdure._model.times import SECOND, spelled
from perdure._store.overview import SHOWN, CallRow
from perdure._store.permits import waiting_for
from perdure.dashboard._presenters.values import Value
from perdure.dashboard._words import duration, plural, relative, stamp

_ENDS = {
    None: "running",
    "ok": "succeeded",
    "error": "raised",
    "no_effect": "refused, with no effect",
    "timeout": "timed out",
    "lost": "lost with its worker",
    "cancelled": "cancelled",
    "not_started": "never started",
}
_WAITS = {"receive": "the event", "wait_until": "the condition", "sleep": "a timer:", "timer": "a timer:"}


class Try(NamedTuple):
    number: int
    worker: str
    started_at: int
    took: int | None
    end: str
    in_doubt: bool
    error: Failure | None


class Wait(NamedTuple):
    what: str
    subject: str
    since: int
    deadline: int | None
    planned: bool  # it ends by the clock alone, so its length is no cause for concern


class Raw(NamedTuple):
    """An entry that cannot be understood."""

    position: int
    name: str
    columns: dict[str, str]


@dataclass(frozen=True)
class Call:
    record: Record
    summary: str
    facts: list[tuple[str, str]]
    arguments: Value | None
    result: Value | None
    error: Failure | None
    tries: list[Try]

    @property
    def attempts(self) -> int:
        return self.tries[-1].number if self.tries else 0

    @property
    def unreadable(self) -> bool:
        return any(value and value.flaw == "unreadable" for value in (self.arguments, self.result))

    @property
    def wait(self) -> Wait:
        record, notes = self.record, self.record.notes
        since, subject = record.created_at, record.name.removeprefix(f"{record.kind}:")
        if gate := notes.get("held_by"):
            return Wait("a turn for", f"{record.name}, {waiting_for(gate)}", since, None, False)
        if record.state == "retrying":
            return Wait("the next attempt of", subject, since, notes.get("retry_at"), False)
        if record.state == "reconciling":
            return Wait("the reconciler of", subject, since, notes.get("next_at"), False)
        if record.kind == "repeat":
            due = notes.get("next_at")
            last = (due or since) - (notes.get("every") or 0)
            return Wait("the next tick of", subject, max(since, last), due, True)
        other = "the child" if "child" in notes else "the children of" if record.kind == "join" else "the call"
        what, timer = _WAITS.get(record.kind, other), record.kind in ("sleep", "timer")
        return Wait(what, notes.get("event", subject), since, notes.get("deadline"), timer)


def understand(row: CallRow, now: int) -> Call | Raw:
    try:
        record = Record.from_row(row)
        entry = Entry.of(record)  # which fails on a time that is not one
        if record.kind not in get_args(Kind) or record.state not in get_args(CallState):
            raise ValueError("of a later format")
        given = record.input if record.input != "{}" else None
        result = record.outcome if record.state == "completed" and record.outcome != "null" else None
        return Call(
            record, _summary(record, entry.error, now), list(_facts(record, now)),
            Value.of(given) if given else None, Value.of(result) if result else None, entry.error, _tries(record),
        )  # fmt: skip
    except Exception:
        names = ("lane", "position", "name", "kind", "state", "input", "outcome", "detail")
        return Raw(row[1], row[2], {name: str(value)[:SHOWN] for name, value in zip(names, row, strict=True)})


def understood(rows: Iterable[CallRow], now: int) -> list[Call]:
    """Without the raw ones, and without the empty entry that a repeat keeps for its next tick."""
    calls = [understand(row, now) for row in rows]
    return [call for call in calls if isinstance(call, Call) and (call.record.kind != "tick" or call.tries)]


def _tries(record: Record) -> list[Try]:
    doubts = record.notes.get("doubts", ()) if record.in_doubt else ()
    return [
        Try(
            int(each.number), each.worker, each.started_at, each.ended_at and each.ended_at - each.started_at,
            _ENDS[each.end], each.number in doubts, failure(each.error),
        )
        for each in record.attempts
    ]  # fmt: skip


def _summary(record: Record, error: Failure | None, now: int) -> str:
    """The one thing to know about it."""
    notes = record.notes
    if error is not None:
        return f"{error!s:.200}"
    if record.kind == "skipped":
        return f"{plural(notes['count'], 'tick')} expired"
    if record.kind == "repeat" and (counts := notes.get("counts")):
        return ", ".join(f"{count:,} {how}" for how, count in counts.items() if count) or "no tick yet"
    if record.settled:
        return f"settled by the {by}" if (by := notes.get("settled_by")) else ""
    if record.state in ("unknown", "unstorable"):
        return f"{notes.get('problem', ''):.200}"
    if gate := notes.get("held_by"):
        return waiting_for(gate)
    if record.state == "retrying" and (at := notes.get("retry_at")):
        last = failure(record.attempts[-1].error) if record.attempts else None
        return f"next attempt {relative(at, now)}" + (f", after {last!s:.200}" if last else "")
    return f"deadline {relative(at, now)}" if (at := notes.get("deadline")) else ""


def _facts(record: Record, now: int) -> Iterator[tuple[str, str]]:
    notes, open_ = record.notes, not record.settled
    times = {
        "Began": record.created_at,
        "Ended": record.ended_at,
        "Deadline": notes.get("deadline"),
        "Scheduled for": notes.get("scheduled_for"),
        "Next due": (notes.get("next_at") or notes.get("retry_at")) if open_ else None,
        "First skipped": notes.get("first"),
        "Last skipped": notes.get("last"),
    }
    yield from ((name, stamp(at)) for name, at in times.items() if at)
    if (due := notes.get("scheduled_for")) and record.created_at - due >= SECOND:
        yield "Late by", duration(record.created_at - due)
    words = {
        "Contract": record.contract,
        "Key": record.key,
        "Every": (every := notes.get("every")) and spelled(every),
        "Checks": notes.get("polls"),
        "Problem": notes.get("problem") if open_ else None,
        "Changed code": "no longer makes this call" if notes.get("dropped") else None,
    }
    yield from ((name, str(value)) for name, value in words.items() if value)
