"""An unknown outcome: wait for a late result, ask the reconciler, and at last ask a person."""

from __future__ import annotations

from typing import Any

from perdure._model import decide, failures
from perdure._model.contracts import Done, NotDone, Unsure
from perdure._model.errors import OutcomeUnknown
from perdure._model.records import Record
from perdure._model.retry import RetryPolicy
from perdure._model.steps import Step, StepCall
from perdure._model.times import SECOND, micros
from perdure._store import leases
from perdure._worker import flying
from perdure._worker.activity import HOLD, PARK, TURN, Activity, Steps, Wait

_QUESTIONS = RetryPolicy(max_attempts=8, cap=60)  # one to two minutes in all


def patience(step: Step[..., Any]) -> int:
    """How long an attempt that goes on unheeded is waited for."""
    return round(max(30, step.timeout.after if step.timeout else 0) * SECOND)


def block(activity: Activity, record: Record, step: Step[..., Any]) -> Steps[None]:
    """Freeze the run, until something pokes this call."""
    run = activity.run
    if "returns" not in record.notes:
        hint = step.signature.result.annotation
        record.notes["returns"] = hint.__qualname__ if isinstance(hint, type) else str(hint)
        run.save(record)
    activity.blocked = record
    run.agenda.blocked += 1
    yield PARK
    activity.blocked = None
    run.agenda.blocked -= 1


def look_into(activity: Activity, record: Record, call: StepCall[Any]) -> Steps[None]:
    """Take the next step towards knowing. The caller looks at the record again after each."""
    run, step, notes = activity.run, call.step, record.notes
    if record.state != "reconciling" or "unknown_since" not in notes:
        record.state = "reconciling"
        notes.setdefault("unknown_since", run.now())
        run.save(record)
    raises = step.on_unknown == "raise" and record.kind == "step" and not activity.orphaned

    own = any(flight.is_attempt and flight.record is record for flight in activity.flights)
    running, workers = own, {attempt.worker for attempt in record.attempts if attempt.ended_at is None}
    if workers and not own and (step.reconcile is not None or raises):
        # A worker from which the run was taken may be alive, and its attempt may be about to take effect.
        before = list(record.attempts)
        live = yield from activity.ask(leases.live)
        if record.state != "reconciling" or record.attempts != before:
            return
        running = any(worker.id in workers for worker in live)

    now, asked = run.now(), notes.get("asked", 0)
    if running and now < (until := notes["unknown_since"] + patience(step)):
        yield Wait(holds=own, at=until if own else min(until, now + SECOND))
    elif running:
        _give_up(activity, record, raises, "Its attempt is still running.")
    elif step.reconcile is None:
        _give_up(activity, record, raises, _last_end(record))
    elif asked == _QUESTIONS.max_attempts:
        _give_up(activity, record, raises, f"Its reconciler was asked {asked} times. {notes.get('problem', '')}")
    elif asked and (at := notes.get("next_at") or now) > now:
        yield Wait(at=at)
    elif (yield TURN) and (yield from flying.slot(activity, record)):
        yield from _ask(activity, record, call)


def _ask(activity: Activity, record: Record, call: StepCall[Any]) -> Steps[None]:
    run, notes = activity.run, record.notes
    assert call.step.reconcile is not None
    flight = flying.question(activity, record, call, call.step.reconcile)
    while flight.ending is None and not flight.timed_out:
        yield HOLD
    ending, answer = flight.ending, flight.value
    if ending is None:
        flight.abandon()
    if record.state != "reconciling" or (ending and ending.end == "not_started"):
        return
    if ending and isinstance(answer, Done):
        decide.succeed(record, ending, run.now())
        notes["settled_by"] = "reconciler"
    elif ending and isinstance(answer, NotDone):
        decide.clear_doubt(record)
    else:
        if ending is None:
            notes["problem"] = "It last timed out."
        elif isinstance(answer, Exception):
            notes["problem"] = f"It last raised {failures.describe(ending.outcome or '')!s:.300}."
        elif isinstance(answer, Unsure):
            notes["problem"] = "It was unsure."
        else:
            notes["problem"] = f"It returned a {type(answer).__name__}, not Done(value), NotDone() or Unsure()."
        notes["asked"] = notes.get("asked", 0) + 1
        notes["next_at"] = run.now() + micros(_QUESTIONS.backoff_for(notes["asked"], run.engine.host.rng), "A backoff")
    run.save(record)
    if run.losses:
        run.progressed()


def _last_end(record: Record) -> str:
    doubted = [attempt for attempt in record.attempts if attempt.number in record.notes.get("doubts", ())]
    attempt = (doubted or record.attempts)[-1]
    how = f"ended in {failures.describe(attempt.error)!s:.300}" if attempt.error else "was lost with its worker"
    return f"Attempt {attempt.number} {how}."


def _give_up(activity: Activity, record: Record, raises: bool, problem: str) -> None:
    record.notes["problem"] = problem
    if raises:
        error = OutcomeUnknown(f"{record.name} may or may not have taken effect. {problem}")
        record.settle("failed", failures.record(error), activity.run.now())
    else:
        record.state = "unknown"
    activity.run.save(record)
