"""Cutting a history at one call, for a rewind or a fork: what stays, what is undone, and which writes are kept."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perdure._model import call_events as on
from perdure._model.errors import InvalidState, UsageError
from perdure._model.records import (
    ReceiveRecord,
    Record,
    RepeatRecord,
    Resolution,
    RewindRecord,
    TickRecord,
    TimerRecord,
)
from perdure._model.text import did_you_mean
from perdure._model.transitions import apply
from perdure._replay import format_1
from perdure._replay.history import call_key, is_anchor, label_of, last_position, outcome_key, series_of, split_name
from perdure._replay.rewinds import Rewinds
from perdure._replay.spares import has_happened

_NO_CALLS = ("tick", "patch", "rewind")  # patch markers stay, so that the new path takes the branches of the old
_READS = ("join", "page")  # of children's outcomes, which cannot change


class Request(NamedTuple):
    call: str | None  # None undoes nothing, except a cancellation
    outcome: Resolution | None = None
    repeat: Sequence[str] = ()
    leave: Sequence[str] = ()


@dataclass
class Cut:
    """`staying` is the new history. Its entries have been changed in place, and those are also in `changed`."""

    point: Record | None
    origin: int | None  # as in a marker
    staying: list[Record] = field(default_factory=list)
    changed: list[Record] = field(default_factory=list)
    undone: list[Record] = field(default_factory=list)
    repeated: list[Record] = field(default_factory=list)  # those of them that had taken effect
    again: list[Sequence[Any]] = field(default_factory=list)  # as in a marker

    @property
    def renumbers_writes(self) -> bool:
        """Whether a write's name has been used up, so that later ones get other `AUTO` keys than they would have."""
        staying = {each.position for each in self.staying}
        return any(_is_write(each) and each.position not in staying for each in self.undone)

    def marker(self, base: int, now: int) -> RewindRecord:
        """The last entry of the new history, which keeps what was undone from having its numbers used again."""
        entries = [*self.staying, *self.undone]
        number = 1 + sum(each.kind == "rewind" for each in entries)
        position = 1 + max((last_position(each) for each in entries), default=base)  # as in the run's notes
        marker = RewindRecord(position, "run:rewind" if number == 1 else f"run:rewind#{number}", "rewind", now)
        marker.to = None if self.point is None else self.point.name
        marker.origin = self.origin
        marker.again = sorted(self.again, key=lambda each: tuple(each[1:]))
        marker.numbers = dict(sorted(split_name(each.name) for each in self.undone))
        apply(marker, on.Settled("completed", None, now))
        return marker


def cut(records: list[Record], request: Request, now: int) -> Cut:
    """Raises `InvalidState` or `UsageError`, and may then have changed `records`."""
    point = _point(records, request)
    answered = point if request.outcome is not None else None
    _refuse_doubt(records, answered)
    beyond = _beyond(records, point)
    open_to_choice = [each for each in (*beyond, *(each for each in records if each.kept)) if each is not answered]
    effects = {each.position for each in writes_among(records, beyond)}
    _check_names(request, [each for each in open_to_choice if each.position in effects or _is_write(each)])

    earlier = Rewinds(records)
    result = Cut(point, earlier.origin, again=earlier.again)
    _take_back_outcomes(result, records, beyond, now)
    undone = set()
    for record in open_to_choice:
        took_effect = record.position in effects
        if record.name in request.repeat or (record is point and not took_effect):
            undone.add(record.position)
            result.repeated += [record] if took_effect else []
            result.again += [(label_of(record), *call_key(record))] if _is_write(record) else []
        elif took_effect:
            _keep(result, record, due=record.name not in request.leave and (record.kept == "due" or not record.aside))
        elif _is_reusable(record):
            _keep(result, record, due=False)
        else:
            undone.add(record.position)
    for record in records:
        owner = record.call_position
        (result.undone if owner in undone else result.staying).append(record)
    if answered is not None and request.outcome is not None:
        result.undone.append(copy(answered))
        apply(answered, on.Answered(request.outcome, now))
        result.changed.append(answered)
    return result


def kept_by(records: list[Record], call: str | None) -> list[Record]:
    """The writes about which a rewind to this call has to decide."""
    return writes_among(records, _beyond(records, _point(records, Request(call))))


def writes_among(records: list[Record], beyond: list[Record]) -> list[Record]:
    """Those in `beyond` that have changed something outside the run, and those that an earlier cut has kept."""
    ticking = {each.owner for each in records if isinstance(each, TickRecord) and _took_effect(each, ())}
    found = [*beyond, *(each for each in records if each.kept is not None)]
    return sorted((each for each in found if _took_effect(each, ticking)), key=call_key)


def taken_events(records: Iterable[Record]) -> list[ReceiveRecord]:
    """The calls among these that have taken an event, in the order in which they did."""
    taken = [each for each in records if isinstance(each, ReceiveRecord) and each.state == "completed"]
    return sorted(taken, key=lambda each: (each.delivered is None, outcome_key(each), call_key(each)))


def points(records: Iterable[Record]) -> list[Record]:
    """The calls that a run can go back to."""
    return [each for each in records if each.kind not in _NO_CALLS and not each.aside]


def _point(records: list[Record], request: Request) -> Record | None:
    calls = points(records)
    if request.call is None:
        point = None
    else:
        point = next((each for each in calls if each.name == request.call), None)
        if point is None and not any(each.name == request.call and each.kept for each in records):
            hint = did_you_mean(request.call, [each.name for each in calls]) or " Its history has the names."
            raise InvalidState(f"The run has no call {request.call!r:.200} to go back to.{hint}")
    if request.outcome is not None:
        if point is None or point.kind != "step":
            raise UsageError("outcome= answers the call that the run goes back to, which must be a step that it made.")
        if point.name in (*request.repeat, *request.leave):
            raise UsageError(f"{point.name} is answered by outcome=, so it can be neither repeated nor left.")
    return point


def _refuse_doubt(records: list[Record], answered: Record | None) -> None:
    for record in records:
        if record.in_doubt and record.contract != "idempotent" and record.delivered is None and record is not answered:
            raise InvalidState(f"{record.name} may or may not have taken effect. Resolve it first.")


def _beyond(records: list[Record], point: Record | None) -> list[Record]:
    if point is None:
        return []
    calls = [each for each in records if each.kind not in _NO_CALLS and each.kept is None]
    unplaced = format_1.interpret(calls).unplaced
    beyond = [each for each in calls if call_key(each) >= call_key(point)]
    # Format 1 knows where an inserted step belongs only by the place of its outcome.
    first = _first_outcome(each for each in beyond if each.position not in unplaced or each is point)
    return [
        each
        for each in beyond
        if each is point or each.position not in unplaced or each.delivered is None or outcome_key(each) >= first
    ]


def _first_outcome(records: Iterable[Record]) -> tuple[float, ...]:
    seen = (outcome_key(each) for each in records if each.delivered is not None and not each.aside)
    return min(seen, default=(float("inf"),))


def _is_write(record: Record) -> bool:
    return is_anchor(record) and record.kind not in ("receive", "cancel", *_READS)


def _took_effect(record: Record, ticking: Collection[int]) -> bool:
    if not _is_write(record):
        return False
    if isinstance(record, RepeatRecord):
        return record.tick > 1 or record.position in ticking
    if record.kind in ("step", "tick", "send"):
        return record.state == "completed" or record.in_doubt
    return has_happened(record) and (record.kind, record.state) != ("spawn", "failed")


def _is_reusable(record: Record) -> bool:
    """Whether the same call is to get this outcome again, though the new path need not make it."""
    if record.kept is not None or (_is_write(record) and record.state == "failed" and record.delivered is not None):
        return True  # a refusal that the body has acted on, so that the same path comes to the same writes
    if record.kind in _READS:
        return record.state in ("completed", "failed")
    return record.aside and record.kind == "receive" and record.state == "completed"


def _check_names(request: Request, writes: list[Record]) -> None:
    known = [each.name for each in writes]
    for name in (*request.repeat, *request.leave):
        if name not in known:
            others = f"Those are {', '.join(known[:20])}." if known else "There are none."
            raise InvalidState(f"{name!r:.200} is not among the writes and children beyond that point. {others}")
        if name in request.repeat and name in request.leave:
            raise UsageError(f"{name} cannot be both repeated and left.")


def _keep(result: Cut, record: Record, *, due: bool) -> None:
    if record.delivered is not None and not record.in_doubt:  # or it would count as a doubt that nobody has heard of
        apply(record, on.Withdrawn())
    record.aside = True
    record.kept = "due" if due else "left"
    result.changed.append(record)


def _take_back_outcomes(result: Cut, records: list[Record], beyond: list[Record], now: int) -> None:
    """A call that was open beside the point is open again, with the outcome that it has had since."""
    point = result.point
    if point is None:
        return
    cut_off = {each.position for each in beyond}
    earlier = [each for each in records if each.position not in cut_off and each.kept is None]
    timeouts = [each for each in earlier if _ran_beside(each, point)]
    first = _first_outcome([*beyond, *timeouts])
    for record in earlier:
        if record.delivered is not None and outcome_key(record) >= first:
            apply(record, on.Withdrawn())
            result.changed.append(record)
    for record in timeouts:
        # Or else an `asyncio.timeout` around the point would end it as soon as it was made again.
        apply(record, on.Rearmed(max(0, now - point.called_at)))
        result.changed.append(record)


def _ran_beside(record: Record, point: Record) -> bool:
    if not (isinstance(record, TimerRecord) and record.kind == "timer" and record.concurrent and not record.aside):
        return False
    if record.ended_after is not None:  # times would not do, since they may come from the clocks of two workers
        return record.ended_after >= _made_at(point)
    return record.state != "completed" or (record.ended_at or 0) > point.called_at  # all that format 1 has


def _made_at(record: Record) -> int:
    """How far the positions had got when the body last made this call."""
    inserted = len(record.place) > 1
    return max(last_position(record), series_of(record.place) - 1 if inserted else 0)
