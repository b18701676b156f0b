"""Between parents and children: ends travel up as signals, and cancellations down as cascades."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pydantic_core import from_json, to_json

from perdure._model.records import FINISHED, Message, RunRow
from perdure._model.storage import Placeholder, as_stored
from perdure._store import blobs, mail, permits, reading, successors
from perdure._store.database import Session

WHOLE = -1  # in place of a group's position: the run itself. Also the ordinal of a child that is in no group.
CANNOT_UNWIND = (
    "diverged",
    "kept_write",
    "crash_loop",
    "history_limit",
    "invalid_definition",
    "engine_error",
    "writes_lost",
)
"""A run that is stalled for one of these reasons cannot run its body to be told of a cancellation."""

EVERY_CALL = 2**62
TOLD = "told"
"""The token of a note on a failed run, saying that another run has been given its failure. It bars a retry."""

Join = tuple[str, int, str, int]  # the run that waits and its call; the run and the part that it waits for

_CASCADE = 1000  # children cancelled in one transaction


def announce_ends(session: Session, runs: Sequence[RunRow]) -> None:
    session.run("joins.signal_ended", ids=[run.id for run in runs])
    if groups := {(run.parent_id, run.parent_call) for run in runs if run.ordinal not in (None, WHOLE)}:
        session.run("joins.signal", signals=sorted(groups))
    if mailed := [run for run in runs if run.mail]:
        session.run("keys.explain_cancels", ids=[run.id for run in mailed])
        if keyed := [run for run in mailed if run.key is not None]:
            successors.restart_for_unread(session, keyed)
            session.notify("work")  # a successor may wait for the signal
    session.notify("done")


def relay(session: Session) -> bool:
    """Answer the joins whose run or group has ended, and say whether anything was done."""
    signals = session.run("joins.signals").rows
    targets = sorted({(target, part) for _, target, part in signals})
    joins = session.run("joins.waiting", targets=targets).rows
    # Most signals are of a group that is not done. Its last child will signal again.
    joins = _without_open_groups(session, joins)
    postponed = set()
    if joins:
        # With the target locked, either its end is visible here, or whoever ends it will see the join.
        ids = sorted({run_id for join in joins for run_id in (join[0], join[2])})
        states = {row[0]: row[4] for row in session.run("runs.try_lock", ids=ids).rows}
        busy = reading.existing(session, [id for id in ids if id not in states])
        postponed = {(target, part) for run_id, _, target, part in joins if run_id in busy or target in busy}
        wanted = {tuple(join) for join in joins if (join[2], join[3]) not in postponed and join[0] in states}
        joins = [join for join in session.run("joins.waiting", targets=targets).rows if tuple(join) in wanted]
        _answer(session, [join for join in joins if join[3] != WHOLE or states.get(join[2], "failed") in FINISHED])
    done = [id for id, target, part in signals if (target, part) not in postponed]
    session.run("joins.delete_signals", ids=done)
    return bool(done)


def _without_open_groups(session: Session, joins: list[Join]) -> list[Join]:
    groups = sorted({(target, part) for _, _, target, part in joins if part != WHOLE})
    still_open = {(row[0], row[1]) for row in session.run("runs.open_groups", groups=groups).rows} if groups else set()
    return [join for join in joins if (join[2], join[3]) not in still_open]


def _answer(session: Session, joins: list[Join]) -> None:
    for run_id, call, target, _ in joins:
        if call == successors.WAITS:
            successors.let_begin(session, reading.glanced(session, [run_id])[0], target)
    # A child may have been retried before the parent was locked.
    joins = _without_open_groups(session, [join for join in joins if join[1] != successors.WAITS])
    groups = sorted({(target, part) for _, _, target, part in joins if part != WHOLE})
    counted = session.run("runs.group_counts", groups=groups)
    found = session.glance("runs.outcomes", ids=[target for _, _, target, part in joins if part == WHOLE], limit=None)
    outcomes = {id: (state, outcome) for id, state, _, _, outcome in found.rows}
    counts = Counter({(target, part, state): count for target, part, state, count in counted.rows})
    messages, told, shared = [], [], []
    for run_id, call, target, part in joins:
        if part == WHOLE:
            state, outcome = outcomes.get(target, ("pruned", None))
            failed = [target] if state == "failed" else []
            shared += [(target, run_id)] if type(outcome) is Placeholder else []
        else:
            some = counts[target, part, "failed"]
            failed = [id for (id,) in session.run("runs.group_failures", parent=target, call=part).rows] if some else []
            state, outcome = "completed", to_json({each: counts[target, part, each] for each in FINISHED}).decode()
        # The outcome is passed on as it is stored, so that relaying needs neither the key nor the blob store.
        messages.append(
            mail.NewMessage(run_id, f"joined:{call}", "joined", str(call), as_stored(outcome), sender=state)
        )
        told += [mail.NewMessage(child, TOLD, "joined", run_id) for child in failed]
    if shared:
        blobs.share(session, shared)
    if told:
        mail.note(session, told)
    session.run("joins.answer", joins=[(run_id, call) for run_id, call, _, _ in joins])
    mail.post(session, messages)


def read_answer(message: Message) -> tuple[str, str | None]:
    """How the run or the group that a join waited for has ended. Format 1 had both parts in the body."""
    state, outcome = (message.sender, message.body) if message.sender else from_json(message.body or "")
    return state, outcome


def cancel(session: Session, runs: Sequence[RunRow], sender: str | None, reason: str = "") -> None:
    """Ask open runs, which the session has locked, to cancel. One that has never begun ends here and now.

    Only a cancellation that no person asked for has a `reason`.
    """
    messages = {run.id: mail.NewMessage(run.id, "cancel", "cancel", reason, sender=sender) for run in runs}
    if unstarted := [run for run in runs if run.epoch == 0]:
        mail.note(session, [messages.pop(run.id) for run in unstarted])
        end_as_cancelled(session, unstarted, None)
    stuck = [messages.pop(run.id) for run in runs if run.id in messages and run.reason in CANNOT_UNWIND]
    mail.post(session, stuck)
    mail.post(session, list(messages.values()), revive=True)


def end_as_cancelled(session: Session, runs: Sequence[RunRow], detail: str | None) -> None:
    ids = [run.id for run in runs]
    session.run("runs.cancel", ids=ids, detail=detail)
    permits.give_back(session, ids)
    announce_ends(session, [run._replace(mail=run.mail + 1) for run in runs])  # the cancellation is mail too
    session.notify("work")


def cascade(session: Session) -> bool:
    """Cancel the next children of the parents that asked for it, and say whether anything was done."""
    room, done, progressed = _CASCADE, [], False
    for id, parent, call, ordinal, last in session.run("joins.cascades").rows:
        children = session.run(
            "runs.children", parent=parent, after_call=call, after_ordinal=ordinal, last_call=last, limit=room
        ).rows
        wanted = [child for child, _, _, role in children if role == "open"]
        locked = [row[0] for row in session.run("runs.try_lock", ids=wanted).rows]
        runs = reading.glanced(session, locked)
        cancel(session, [run for run in runs if run.state not in FINISHED], f"parent {parent}")
        if len(locked) < len(wanted):
            continue  # the page is gone over again, which is harmless
        progressed = True
        ended = {run.id for run in runs if run.state in ("completed", "failed")}
        if parents := [(child, 0, EVERY_CALL) for child, _, _, role in children if role == "parent" or child in ended]:
            session.run("joins.cascade", cascades=parents)
        if len(children) == room:
            session.run("joins.advance_cascade", id=id, after_call=children[-1][1], after_ordinal=children[-1][2])
            break
        done.append(id)
        room -= len(children)
    session.run("joins.delete_cascades", ids=done)
    return progressed


def results(session: Session, parent: str, call: int, after: int, limit: int) -> str | None:
    """How the next children of a group ended, as JSON. A page of large results is cut short.

    None if one of them is open again, as when a failover has lost its end and not its parent's news of it.
    """
    page, size = [], 0
    for _, id, length in session.run("runs.group_page", parent=parent, call=call, after=after, limit=limit).rows:
        page.append(id)
        if (size := size + (length or 0)) > 4_000_000:
            break
    runs = sorted((RunRow(*row) for row in session.run("runs.get", ids=page).rows), key=lambda run: run.ordinal or 0)
    if any(run.state not in FINISHED for run in runs):
        return None
    return to_json([(run.ordinal, run.id, run.workflow, run.state, run.outcome) for run in runs]).decode()
