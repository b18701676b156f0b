"""Sending a run back to one of its calls, in place or as a new run. It needs none of the workflow's code."""

from __future__ import annotations

from collections import Counter

from pydantic_core import to_json

from perdure._model import call_events as on
from perdure._model.errors import InvalidState, KeyConflict
from perdure._model.limits import LARGE
from perdure._model.records import (
    FINISHED,
    ChildRecord,
    GroupRecord,
    ReceiveRecord,
    Record,
    RewindRecord,
    RunNotes,
    RunRow,
)
from perdure._model.streams import attempt_id
from perdure._model.transitions import apply
from perdure._model.values.tags import plain_data
from perdure._replay import cutting
from perdure._replay.cutting import Cut, Request
from perdure._store import (
    aims,
    blobs,
    catching_up,
    deleting,
    mail,
    overview,
    permits,
    reading,
    relaying,
    starting,
    steering,
    streams,
    successors,
)
from perdure._store.database import Session
from perdure._store.mail import NewMessage
from perdure._store.relaying import WHOLE

_OF_THE_LAST_PASS = ("spent", "since", "retry_at", "accepting", "misfits", "emitted", "waits")


def rewind(session: Session, message: NewMessage, request: Request) -> None:
    steering.lock_with_parent(session, message.run_id)
    run = _locked(session, message)
    if run is None:
        return
    _refuse_unless_it_may_go_on(session, run)
    now = reading.now(session)
    records, caught_up, news = catching_up.history(session, run, now, recall=True)
    if request.call is None and run.state != "cancelled" and not (request.repeat or request.leave):
        raise InvalidState(f"Run {run.id} is {run.state}. Name the call that it is to go back to.")
    request = request._replace(call=_point(run, records, request.call))
    cut = _cut(session, run, records, request, now)
    notes = _notes(run)
    if cut.renumbers_writes:
        _refuse_if_marked(run)
        notes["rekeyed_at"] = now
    marker = cut.marker(notes.get("base", 0), now)
    marker.by = message.sender

    staying = {each.position for each in cut.staying}
    gone = [each.position for each in cut.undone if each.position not in staying]
    for record in cut.undone:
        record.lane = -marker.number
        record.undone_by = message.sender
        if not record.settled:
            apply(record, on.Undone(now))
    if _lifts_cancellation(run, cut):
        _lift_cancellation(session, run, cut)
    changed = {(each.lane, each.position): each for each in (*caught_up, *cut.changed, *cut.undone, marker)}
    _save(session, run.id, run.epoch + 1, list(changed.values()))
    session.run("rewinds.delete_calls", run_id=run.id, positions=gone)
    session.run("rewinds.delete_joins", run_id=run.id, positions=gone)
    session.run("rewinds.delete_messages", run_id=run.id, tokens=[f"joined:{position}" for position in gone])
    session.run("messages.settle", messages=[(run.id, each.token, None) for each in news])
    last = [(each.position, each.attempts[-1]) for each in cut.undone if each.attempts]
    streams.write(session, [(run.id, attempt_id(at, each.number, each.started_at)) for at, each in last], [])
    _deliver_again(session, run, cut)
    permits.give_back(session, [run.id])
    mail.note(session, [message._replace(name=request.call or "", body=_described(request))])
    _reopen(session, run.id, run, notes, cut)


def fork(session: Session, message: NewMessage, request: Request, new: starting.NewRun, alongside: bool) -> None:
    """Of `new`, only the id, the seed and the key count."""
    run = _locked(session, message)
    if run is None:
        return
    if run.state not in FINISHED and not alongside:
        raise InvalidState(
            f"Run {run.id} is {run.state}, so it and its fork would both go on to write. Rewind it or cancel it, "
            "or else fork it with alongside=True (--alongside)."
        )
    deleting.refuse_if_begun(session, run.id)
    _refuse_if_marked(run)
    now = reading.now(session)
    cut = _cut(session, run, catching_up.history(session, run, now, recall=False).records, request, now)
    notes = _notes(run)
    notes.pop("share", None)
    notes["rekeyed_at"] = now
    marker = cut.marker(notes.get("base", 0), now)
    marker.by = message.sender
    _inherit(run, cut, marker)
    joins = _joins(new.id, cut)

    new = new._replace(workflow=run.workflow, queue=run.queue, priority=run.priority, input=run.input, tags=run.tags)
    starting.insert(session, [new])
    if not reading.existing(session, [new.id]):
        raise KeyConflict(f"A run of {run.workflow} has the key {new.key!r:.200}. Give the fork another.")
    _save(session, new.id, 1, [*cut.staying, marker])
    session.run("joins.insert", joins=joins)
    session.run("joins.signal", signals=[(target, part) for _, _, target, part, state in joins if state == "waiting"])
    # Each event that it has taken has a message, as in any run, so that it can be rewound in its turn.
    mail.note(session, [_event(new.id, each, None) for each in cutting.taken_events(cut.staying)])
    again = [_event(new.id, each, each.outcome) for each in cutting.taken_events(cut.undone)]
    mail.post(session, again)
    copied = session.run("rewinds.copy_unread", source=run.id, target=new.id).count
    session.run("events.count_mail", id=new.id, count=len(again) + copied)
    blobs.share(session, [(run.id, new.id)])
    mail.note(session, [message._replace(name=request.call or "", body=_described(request, new.id))])
    _reopen(session, new.id, run, notes, cut)


def kept_by(session: Session, run: RunRow, call: str | None) -> list[Record]:
    """The writes about which a rewind or a fork at this call has to decide, as they are stored now."""
    records = reading.records(session, run.id)
    return cutting.kept_by(records, _point(run, records, call))


def _point(run: RunRow, records: list[Record], call: str | None) -> str | None:
    if call is None and run.state == "cancelled":
        return next((each.name for each in records if each.kind == "cancel"), None)
    return call


def undone(session: Session, run_id: str) -> list[Record]:
    return [Record.from_row(row) for row in session.run("rewinds.undone", run_id=run_id).rows]


def latest_undone(session: Session, run_id: str, limit: int, size: int = overview.SHOWN) -> list[overview.CallRow]:
    """For showing: the first of the calls that the latest rewinds have undone."""
    return session.run("rewinds.latest_undone", run_id=run_id, limit=limit, size=size + 1).rows


def _locked(session: Session, message: NewMessage) -> RunRow | None:
    """The run with all its values; None if the message has been delivered before."""
    mail.lock_existing(session, message.run_id)
    if session.run("messages.by_token", run_id=message.run_id, token=message.token).rows:
        return None
    (run,) = reading.runs(session, [message.run_id])
    aims.check(session, run, message)
    return run


def _refuse_unless_it_may_go_on(session: Session, run: RunRow) -> None:
    if (before := successors.standing(session, run.id).follows) is not None:
        raise InvalidState(f"Run {run.id} has not begun: it follows run {before}.")
    if run.state not in FINISHED:
        return
    successors.refuse_if_superseded(session, run)
    deleting.refuse_if_begun(session, run.id)
    told = [name for _, name in session.run("messages.by_token", run_id=run.id, token=relaying.TOLD).rows]
    told += [row[0] for row in session.run("rewinds.told", id=run.id, parent=run.parent_id, call=run.parent_call).rows]
    if told:
        raise InvalidState(
            f"Run {run.id} cannot be rewound: run {told[0]} has had its outcome. Rewind that one instead."
        )


def _refuse_if_marked(run: RunRow) -> None:
    """Going back gives writes new keys, which a mark cannot protect. A completed run is past all that was lost."""
    if run.marked_until is not None and run.state != "completed":
        raise InvalidState(
            f"Run {run.id} is marked: it may have made writes that the database has lost, and going back would make "
            "them again under new keys. Let it go on until the mark ends. If you know that it is past all that was "
            f"lost, end the mark with: perdure recover --clear {run.id}"
        )


def _cut(session: Session, run: RunRow, records: list[Record], request: Request, now: int) -> Cut:
    cut = cutting.cut(records, request, now)
    for record in cut.repeated:
        if _has_own_key(session, run, record):
            raise InvalidState(
                f"{record.name} cannot be repeated: its key is the code's own, so it would be taken for the same "
                "request. Keep it or leave it."
            )
    return cut


def _has_own_key(session: Session, run: RunRow, record: Record) -> bool:
    if isinstance(record, GroupRecord):
        return any(child.key is not None for child in overview.children(session, run.id, record.position, 0, 1))
    if record.key is None or isinstance(record, ChildRecord):
        return record.key is not None
    return record.key in plain_data(record.input or "{}").values()


def _lifts_cancellation(run: RunRow, cut: Cut) -> bool:
    if any(each.kind == "cancel" for each in cut.staying):
        return False
    return run.state in FINISHED or any(each.kind == "cancel" for each in cut.undone)


def _lift_cancellation(session: Session, run: RunRow, cut: Cut) -> None:
    session.run("rewinds.lift_cancel", run_id=run.id)
    if not session.run("rewinds.delete_cascades", run_id=run.id).count:
        return
    # These children may not have been told, so a body that still gives up on one has to ask again.
    for record in cut.staying:
        if isinstance(record, ChildRecord | GroupRecord) and record.joined == "cancelling":
            record.joined = "asked"
            cut.changed.append(record)


def _deliver_again(session: Session, run: RunRow, cut: Cut) -> None:
    """A consumed event's message has lost its value, which the history has. Each name's are consumed in order."""
    rows = []
    events = cutting.taken_events(cut.undone)
    for name, count in Counter(each.event for each in events).items():
        ids = sorted(row[0] for row in session.run("rewinds.taken_events", run_id=run.id, name=name, limit=count).rows)
        values = [each.outcome for each in events if each.event == name]
        rows += [(run.id, id, value) for id, value in zip(ids, values, strict=True)]
    session.run("rewinds.deliver_again", events=rows)
    session.run("events.count_mail", id=run.id, count=len(rows))


def _event(run_id: str, taken: ReceiveRecord, value: str | None) -> NewMessage:
    return NewMessage(run_id, taken.request or f"taken:{taken.position}", "event", taken.event, value)


def _inherit(run: RunRow, cut: Cut, marker: RewindRecord) -> None:
    """Up to the point, a fork's body sees the ids and the random draws that its original saw."""
    last = max((each.delivered or 0 for each in cut.staying if each.kept is None), default=0)
    marker.original = run.id, run.key, run.seed
    marker.until = last
    for record in cut.staying:
        if isinstance(record, RewindRecord):
            record.until = min(record.until, last)
        elif isinstance(record, GroupRecord):
            record.borrowed = True


def _joins(run_id: str, cut: Cut) -> list[tuple[str, int, str, int, str]]:
    """The children that a fork may still wait for, which stay its original's."""
    joined = {
        each.owner for each in cut.staying if isinstance(each, ChildRecord) and each.kind == "join" and each.settled
    }
    joins = []
    for record in cut.staying:
        child = record.child if isinstance(record, ChildRecord) else None
        if child is not None and getattr(record, "joined", None) in ("asked", "cancelling"):
            joins.append((run_id, record.position, child, WHOLE, "waiting"))
        elif child is not None and record.kind == "spawn" and record.position not in joined:
            joins.append((run_id, record.position, child, WHOLE, "attached"))
        elif child is None and record.kind in ("group", "join", "page") and record.state not in ("completed", "failed"):
            raise InvalidState(
                f"The run cannot be forked there: the children of {record.name} stay its own, and it has not had "
                "their outcomes. Fork it at that group, and name the group in repeat=."
            )
    return joins


def _notes(run: RunRow) -> RunNotes:
    notes = run.read_notes()
    for name in _OF_THE_LAST_PASS:
        notes.pop(name, None)  # type: ignore[misc]
    return notes


def _save(session: Session, run_id: str, epoch: int, records: list[Record]) -> None:
    session.run("calls.save", calls=[(run_id, epoch, epoch << 32, *each.row()) for each in records], fences=None)


def _described(request: Request, fork_id: str | None = None) -> str:
    parts = {"repeat": request.repeat, "leave": request.leave, "answered": request.outcome is not None, "fork": fork_id}
    return to_json({name: value for name, value in parts.items() if value}).decode()


def _reopen(session: Session, run_id: str, source: RunRow, notes: RunNotes, cut: Cut) -> None:
    size = len(source.input) + sum(len(each.input or "") + len(each.outcome or "") for each in cut.staying)
    session.run(
        "rewinds.reopen", id=run_id, notes=to_json(notes).decode(), size=size if size > LARGE else None,
        marked_since=source.marked_since, marked_until=source.marked_until,
    )  # fmt: skip
    session.notify("work")
