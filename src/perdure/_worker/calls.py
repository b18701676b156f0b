"""From a call to the activity that carries it out; and the cancellation of a run, which is one more."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from perdure._model.records import Record
from perdure._worker import attempts, children, repeats, waits
from perdure._worker.activity import PARK, Activity, Steps, Wait

if TYPE_CHECKING:
    from perdure._worker.held import Held

CANCEL = -1  # the position of the activity that delivers a cancellation, which has no entry until it has

_KINDS: dict[str, Callable[[Activity], Steps[Any]]] = {
    "step": attempts.step,
    "sleep": waits.sleep,
    "timer": waits.sleep,
    "receive": waits.receive,
    "wait_until": waits.wait_until,
    "repeat": repeats.repeat,
    "child": children.spawn,
    "spawn": children.spawn,
    "join": children.join,
    "group": children.spawn_each,
    "page": children.page,
}


def carry_out(activity: Activity) -> Steps[Any]:
    record, run = activity.record, activity.run
    if record.state == "cancelled":
        attempts.reopen(activity, record)
    for observer in run.engine.observers:
        observer.opened(run.row, record)
    if record.state == "failed" and run.mailbox.cancel is not None and not record.in_doubt:
        return _overtaken_by_cancel(activity)
    return _KINDS[record.kind](activity)


def _overtaken_by_cancel(activity: Activity) -> Steps[None]:
    """An error that stalled the run is held back, so that the body is interrupted at that call and can clean up."""
    run = activity.run
    while run.mailbox.cancel is not None and not activity.stopped:
        if activity.record.notes.get("inserted"):
            return
        yield PARK
    # A task passes a cancellation on to those that it awaits within the same delivery.
    if activity.stopped and not activity.orphaned:
        activity.settle("cancelled")


def notice_cancel(run: Held) -> None:
    if run.mailbox.cancel is not None and CANCEL not in run.activities:
        activity = run.activities[CANCEL] = Activity(run, None, Record(CANCEL, "", "cancel", 0))
        activity.steps = _cancel(activity)
        run.agenda.poked.append(activity)


def _cancel(activity: Activity) -> Steps[None]:
    run = activity.run
    message, execution = run.mailbox.cancel, run.execution
    assert message is not None and execution is not None
    while execution.ending is None:
        if execution.catching_up:
            yield PARK  # the body must first get to where it was, and learn what it has done
        elif (yield Wait(at=message.sent_at, rank=message.id)) and execution.prepare_cancel():
            # The children that the body spawns from here on are its clean-up, and are spared.
            consume_cancel(run, run.records[-1].position if run.records else run.notes.get("base", 0))
            record = execution.cancel(run.now())
            for observer in run.engine.observers:
                observer.delivered(run.row, record)
            run.agenda.poked += [each for each in run.activities.values() if each.record.state == "failed"]
            return


def consume_cancel(run: Held, last_call: int) -> None:
    message, run.mailbox.cancel = run.mailbox.cancel, None
    assert message is not None
    run.extras().messages.append((message.id, None))
    if "generation" in run.notes or any(record.kind in ("child", "spawn", "group") for record in run.records):
        run.extras().cascades.append((run.row.id, 0, last_call))
