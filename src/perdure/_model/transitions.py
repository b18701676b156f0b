"""The state machine of a call. Nothing else changes a record's state, or decides what is in doubt."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args
from uuid import UUID

from perdure._model import budgets
from perdure._model import call_events as on
from perdure._model.matching import matches
from perdure._model.records import (
    NO_WORKER,
    Attempt,
    CallState,
    End,
    Ending,
    PollRecord,
    ReceiveRecord,
    Record,
    SendRecord,
    StepRecord,
    TimerRecord,
)
from perdure._model.retry import widest
from perdure._model.steps import Step
from perdure._model.values.tags import plain_data

_ATTEMPTS_KEPT = 50  # the first and the latest; an entry is rewritten whole, so it must stay small


def apply(record: Record, event: object) -> bool:
    """Change `record` as `TABLE` says. False if the event came from outside, and no longer concerns the call."""
    before, delivered = record.state, record.delivered
    sources, change, targets = TABLE[type(event)]
    assert before in sources, f"{type(event).__name__} cannot happen to {record.name} while it is {before}"
    applied = change(record, event) is not False
    after = record.state
    if after != before:
        assert after in targets, f"{type(event).__name__} cannot leave {record.name} {after}"
        assert delivered is None or record.delivered is None, "a call has one answer"
        assert after not in ("reconciling", "unknown") or record.in_doubt, "only a call in doubt is looked into"
    return applied


def follows(
    record: StepRecord, step: Step[..., Any], now: int, *, stopped: bool
) -> Literal["attempt", "fail", "cancel", "unknown"]:
    """What to do with a call that has no outcome and no attempt under way.

    | in doubt | attempt granted | stopped | safe to repeat now | what follows |
    | no       | no              |         |                    | fail         |
    | no       | yes             | yes     |                    | cancel       |
    | no       | yes             | no      |                    | attempt      |
    | yes      | yes             | no      | yes                | attempt      |
    | yes      | anything else                                  | unknown      |

    Once an outcome has been declared unknown, it stays so until the doubt is cleared.
    """
    granted_at = record.retry_at if record.attempts else now
    if step.contract == "idempotent" or not record.doubts:
        return "fail" if granted_at is None else "cancel" if stopped else "attempt"
    if granted_at is None or stopped or record.unknown_since is not None:
        return "unknown"
    expiry = key_expiry(record, step)
    return "attempt" if expiry is not None and max(now, granted_at) < expiry else "unknown"


def key_expiry(record: StepRecord, step: Step[..., Any]) -> int | None:
    """Until when the provider deduplicates against every attempt that is in doubt, if it does at all."""
    if step.window is None or record.contract != "keyed" or record.doubt_since is None:
        return None
    return record.doubt_since + step.window


# Any call


def _settled(record: Record, event: on.Settled) -> None:
    assert not (event.state == "completed" and record.in_doubt), "only an answer ends a doubt"
    assert record.state != "unstorable" or record.contract == "idempotent", "no write is hidden"
    _settle(record, *event)


def _reopened(record: Record, event: on.Reopened) -> None:
    _open(record, "waiting")
    if isinstance(record, StepRecord) and record.attempts:
        _grant(record, event.at)


def _restarted(record: StepRecord, event: on.Restarted) -> None:
    _open(record, "waiting")
    record.attempts = []
    record.retry_at = record.progress = None
    _renew_budget(record)


def _withdrawn(record: Record, event: on.Withdrawn) -> None:
    record.delivered = record.stamp = None
    if isinstance(record, StepRecord):
        _take_late(record)


# An attempt


def _began(record: StepRecord, event: on.Began) -> None:
    assert not record.doubts or event.contract == "idempotent" or (record.contract == "keyed" and record.key), (
        "a write in doubt is repeated only under its key"
    )
    if not record.doubts and record.kind != "repeat":
        record.contract = event.contract
    attempts = record.attempts
    attempts.append(Attempt(attempts[-1].number + 1 if attempts else 1, event.epoch, event.worker, event.at))
    if len(attempts) > 1:
        record.retry_at = record.unknown_since = record.problem = None
        record.asked = 0
    if len(attempts) > _ATTEMPTS_KEPT:
        del attempts[1]
    record.state = "running"


def _not_started(record: StepRecord, event: on.NotStarted) -> None:
    record.attempts.pop()
    record.state = "waiting"
    if record.attempts:
        _grant(record, event.granted_at)
        _take_late(record)


def _withheld(record: StepRecord, event: on.Withheld) -> None:
    _take_late(record)


def _succeeded(record: StepRecord, event: on.Succeeded) -> None:
    attempt = _close(record, "ok", event.ending.ended_at)
    _take_result(record, event.ending, event.ending.ended_at)
    if event.escaped:
        _doubt(record, attempt)


def _failed(record: StepRecord, event: on.Failed) -> None:
    ending, error, step, policy, rng = event
    timed_out = ending.end == "timeout"
    attempt = _close(record, ending.end, None if timed_out else ending.ended_at, ending.outcome)
    if step.writer and ending.end != "no_effect":
        _doubt(record, attempt)
    member = budgets.matching(policy, error, answer=ending.end == "no_effect")
    then = step.timeout.then if timed_out and step.timeout else None
    if then == "retry":
        member = member or widest(policy)
    elif then == "raise":
        member = None
    elif then == "unknown":
        record.unknown_since = ending.ended_at
    if record.since is None:
        record.since = attempt.started_at
    record.state = "retrying"
    record.answered = False
    record.spent = spent = dict(record.spent)
    record.retry_at = budgets.next_try(member, error, spent, record.since, ending.ended_at, rng)
    if ending.end == "no_effect" and step.final_on and matches(error, step.final_on):
        _spend_key(record, step, ending.ended_at, retried=member is not None)
    if record.retry_at is None and not record.in_doubt:
        keep_writes(record, ending.writes)
    _take_late(record)


def _spend_key(record: StepRecord, step: Step[..., Any], at: int, *, retried: bool) -> None:
    """The provider's stored answer to the key is a refusal, so no attempt that it remembers under it had an effect."""
    explicit = step.key_param in plain_data(record.input or "{}")
    if explicit:
        record.retry_at = None
    if record.doubts:
        expiry = key_expiry(record, step)
        if expiry is None or at >= expiry:
            return
        # What was lost with the database's commits may have gone on to the next key.
        presumed = {each.number for each in record.attempts if each.worker == NO_WORKER and retried and not explicit}
        record.doubts = [number for number in record.doubts if number in presumed]
        if not record.doubts:
            _clear_doubt(record)
    if not explicit and record.key is not None:
        record.spent_keys = [*record.spent_keys, record.key][-_ATTEMPTS_KEPT:]
        if record.retry_at is not None:
            _renew_key(record)


def _renew_key(record: StepRecord) -> None:
    """The next attempt is a new request. Its key follows from the last, so that it is the same after any crash."""
    if record.key is not None and record.key in record.spent_keys:
        record.key = str(UUID(bytes=hashlib.sha256(record.key.encode()).digest()[:16], version=4))
        if not record.doubts:
            record.defaults = None


def _lost(record: StepRecord, event: on.Lost) -> None:
    """A loss is not the step's error, so another attempt is granted for free."""
    attempt = _close(record, "lost", event.ended_at, event.error)
    if record.is_writer:
        _doubt(record, attempt)
    _grant(record, event.retry_at)
    _take_late(record)


def _interrupted(record: StepRecord, event: on.Interrupted) -> None:
    _close(record, "cancelled", None)
    _grant(record, event.at)
    _take_late(record)


def _late(record: StepRecord, event: on.Late) -> bool:
    ending = event.ending
    unended = [(each.number, each.epoch, each.ended_at) for each in record.attempts]
    if (ending.number, ending.epoch, None) not in unended:
        return False
    index = unended.index((ending.number, ending.epoch, None))
    attempt = record.attempts[index]
    error = attempt.error if ending.end in ("ok", "not_started", "cancelled") else ending.outcome
    end = attempt.end if ending.end == "cancelled" else ending.end
    record.attempts[index] = attempt._replace(ended_at=ending.ended_at, end=end, error=error)
    if not record.is_writer or record.state in ("completed", "unstorable"):
        return True
    if ending.end == "ok":
        record.late = list(ending)
        _take_late(record)
    elif attempt.number in record.doubts and record.delivered is None:
        if ending.end in ("no_effect", "not_started"):
            record.doubts = [number for number in record.doubts if number != attempt.number]
            if not record.doubts:
                _clear_doubt(record)
            if ending.end == "no_effect" and index == len(record.attempts) - 1:
                record.answered = True
        if record.state in ("unknown", "failed"):
            _look_again(record)
    return True


def _redeclared(record: StepRecord, event: on.Redeclared) -> None:
    record.contract = "at_most_once"
    for attempt in record.attempts:
        _doubt(record, attempt)


def _presumed(record: StepRecord, event: on.Presumed) -> None:
    number = record.attempts[-1].number + 1 if record.attempts else 1
    record.attempts.append(Attempt(number, 0, NO_WORKER, event.since, event.until, "lost"))
    record.contract = event.contract
    record.accounted_until = event.until
    _doubt(record, record.attempts[-1])
    _grant(record, max(record.retry_at or 0, event.since))


# An unknown outcome


def _doubted(record: StepRecord, event: on.Doubted) -> None:
    record.state = "reconciling"
    if record.unknown_since is None:
        record.unknown_since = event.at


def _found(record: StepRecord, event: on.Found) -> None:
    _take_result(record, event.ending, event.at)
    record.settled_by = "reconciler"


def _not_found(record: StepRecord, event: on.NotFound) -> None:
    _clear_doubt(record)


def _unanswered(record: StepRecord, event: on.Unanswered) -> None:
    record.asked += 1
    record.problem = event.problem
    record.next_at = event.next_at


def _gave_up(record: StepRecord, event: on.GaveUp) -> None:
    record.problem = event.problem
    if event.error is None:
        record.state = "unknown"
    else:
        _settle(record, "failed", event.error, event.at)


# An operator


def _resolved(record: StepRecord, event: on.Resolved) -> bool:
    resolution = event.resolution
    latest = record.attempts[-1].number if record.attempts else 0
    answers_error = resolution.done and record.state == "failed" and not record.in_doubt
    if record.under_way or record.delivered is not None or latest != resolution.attempt:
        return False
    if not (record.in_doubt or answers_error):
        return False
    if resolution.done:
        record.failure = record.outcome if answers_error else None
        # Its doubts stay until the value has been checked against the step's annotation.
        _settle(record, "completed", resolution.value, event.at)
        record.settled_by = "operator"
        record.plain = resolution.plain
    else:
        _clear_doubt(record)
        _grant(record, event.at)
    return True


def _checked(record: StepRecord, event: on.Checked) -> None:
    record.plain = None
    record.problem = event.problem
    failure, record.failure = record.failure, None
    if event.problem is not None and failure is not None:
        _settle(record, "failed", failure, record.ended_at or 0)
        record.settled_by = None
    elif event.problem is None:
        record.outcome = event.outcome
        record.doubts = ()
        record.defaults = None
    else:
        _open(record, "unknown" if record.doubts else "unstorable")
        record.settled_by = None


def _retried(record: Record, event: on.Retried) -> None:
    """A fresh budget. Doubt stays, and is only looked into again. A child whose outcome was given is not run again."""
    if isinstance(record, ReceiveRecord | PollRecord) and not record.in_doubt:
        record.deadline = None
    if isinstance(record, ReceiveRecord | SendRecord):
        _open(record, "waiting")
    elif not isinstance(record, StepRecord):
        return
    elif record.doubts:
        if record.state != "unstorable":
            _look_again(record)
            record.unknown_since = event.at
    elif record.state == "failed" or not record.is_writer:
        record.problem = None
        _renew_budget(record)
        _renew_key(record)
        _grant(record, event.at)


def _forced(record: Record, event: on.Forced) -> None:
    if record.in_doubt:
        record.state = "unknown"
    else:
        _settle(record, "cancelled", None, event.at)


# A rewind or a fork


def _answered(record: StepRecord, event: on.Answered) -> None:
    record.delivered = record.stamp = record.late = record.held_by = None
    _settle(record, "completed", event.resolution.value, event.at)
    record.settled_by = "operator"
    record.plain = event.resolution.plain


def _rearmed(record: TimerRecord, event: on.Rearmed) -> None:
    if record.state == "completed":
        _open(record, "waiting")
    if record.deadline is not None:
        record.deadline += event.length


def _undone(record: Record, event: on.Undone) -> None:
    _settle(record, "cancelled", None, event.at)


# What several rows share


def keep_writes(record: StepRecord, writes: Mapping[str, str | None] | None) -> None:
    """These writes to the context reach the body with the call's outcome."""
    if writes:
        record.writes = {**(record.writes or {}), **writes}


def _settle(record: Record, state: CallState, outcome: str | None, at: int) -> None:
    record.state = state
    record.outcome = outcome
    record.ended_at = at


def _open(record: Record, state: CallState) -> None:
    record.state = state
    record.outcome = record.ended_at = None
    if isinstance(record, TimerRecord):
        record.ended_after = None


def _grant(record: StepRecord, at: int) -> None:
    _open(record, "retrying")
    record.retry_at = at


def _renew_budget(record: StepRecord) -> None:
    record.spent = {}
    record.since = None


def _close(record: StepRecord, end: End, ended_at: int | None, error: str | None = None) -> Attempt:
    number, epoch, worker, started_at = record.attempts[-1][:4]
    attempt = record.attempts[-1] = Attempt(number, epoch, worker, started_at, ended_at, end, error)
    return attempt


def _take_result(record: StepRecord, ending: Ending, at: int) -> None:
    if vars(record):  # a call that succeeds at once has nothing to clear
        record.doubts = ()
        record.late = record.problem = record.retry_at = record.defaults = None
    keep_writes(record, ending.writes)
    if ending.problem is None:
        if record.progress is not None:
            record.progress = [None, *record.progress[1:]]  # no attempt will need the checkpoint
        _settle(record, "completed", ending.outcome, at)
    else:
        _open(record, "unstorable")
        record.problem = ending.problem


def _take_late(record: StepRecord) -> None:
    """A late success is the result, unless the body has had an answer or another attempt is under way."""
    if record.late is not None and record.delivered is None and not record.under_way:
        ending = Ending(*record.late)
        _take_result(record, ending, ending.ended_at)
        record.settled_by = "late result"


def _doubt(record: StepRecord, attempt: Attempt) -> None:
    record.doubts = [*record.doubts, attempt.number]
    if record.doubt_since is None:
        record.doubt_since = attempt.started_at


def _clear_doubt(record: StepRecord) -> None:
    """Someone who can know says that no attempt had, or can still have, an effect."""
    if record.state != "running":
        _open(record, "retrying")
    record.doubts = ()
    record.doubt_since = record.unknown_since = record.problem = None
    record.asked = 0


def _look_again(record: StepRecord) -> None:
    _open(record, "reconciling")
    record.asked = 0


def _row(sources: str, change: Callable[[Any, Any], bool | None], targets: str) -> Row:
    return frozenset(get_args(CallState) if sources == "any" else sources.split()), change, frozenset(targets.split())


Row = tuple[frozenset[str], Callable[[Any, Any], bool | None], frozenset[str]]
_RESULT = "completed unstorable"  # a late success can be taken whenever no attempt is under way

# fmt: off
TABLE: dict[type, Row] = {
    # event              can happen while                         does          and may lead to
    on.Settled:     _row("waiting retrying failed cancelled unstorable", _settled, "completed failed cancelled"),
    on.Reopened:    _row("cancelled",                             _reopened,    "waiting retrying"),
    on.Restarted:   _row("waiting retrying completed cancelled",  _restarted,   "waiting"),
    on.Withdrawn:   _row("completed failed cancelled",            _withdrawn,   _RESULT),

    on.Began:       _row("waiting retrying reconciling",          _began,       "running"),
    on.NotStarted:  _row("running",                               _not_started, f"waiting retrying {_RESULT}"),
    on.Withheld:    _row("waiting retrying reconciling",          _withheld,    _RESULT),
    on.Succeeded:   _row("running retrying",                      _succeeded,   _RESULT),
    on.Failed:      _row("running retrying reconciling unknown",  _failed,      f"retrying {_RESULT}"),
    on.Lost:        _row("running",                               _lost,        f"retrying {_RESULT}"),
    on.Interrupted: _row("running",                               _interrupted, f"retrying {_RESULT}"),
    on.Late:        _row("any",                                   _late,        f"retrying reconciling {_RESULT}"),
    on.Redeclared:  _row("waiting retrying unstorable",           _redeclared,  ""),
    on.Presumed:    _row("waiting retrying",                      _presumed,    "retrying"),

    on.Doubted:     _row("retrying reconciling",                  _doubted,     "reconciling"),
    on.Found:       _row("reconciling",                           _found,       _RESULT),
    on.NotFound:    _row("reconciling",                           _not_found,   "retrying"),
    on.Unanswered:  _row("reconciling",                           _unanswered,  ""),
    on.GaveUp:      _row("reconciling",                           _gave_up,     "unknown failed"),

    on.Resolved:    _row("any",                                   _resolved,    "completed retrying"),
    on.Checked:     _row("completed",                             _checked,     "unknown unstorable failed"),
    on.Retried:     _row("failed unknown unstorable",             _retried,     "waiting retrying reconciling"),
    on.Forced:      _row("waiting retrying reconciling unknown",  _forced,      "unknown cancelled"),

    on.Answered:    _row("any",                                   _answered,    "completed"),
    on.Rearmed:     _row("waiting completed cancelled",           _rearmed,     "waiting"),
    on.Undone:      _row("waiting retrying unknown unstorable",   _undone,      "cancelled"),
}
# fmt: on
