"""Timers, events and polled conditions."""

from __future__ import annotations

from typing import Any, Literal

from perdure._model import call_events as on
from perdure._model import failures
from perdure._model.errors import ReceiveTimeout, UnstorableValue, WaitTimeout
from perdure._model.outlines import outline_of
from perdure._model.outside import adopted
from perdure._model.records import Message, PollRecord, ReceiveRecord, TimerRecord
from perdure._model.retry import Policy
from perdure._model.steps import StepCall
from perdure._model.times import spelled
from perdure._replay.commands import Receive, Sleep, WaitUntil
from perdure._replay.messages import ReceiveRequest
from perdure._worker.calls import lost_commits
from perdure._worker.calls.call import OpenCall
from perdure._worker.calls.steps import perform
from perdure._worker.run.scheduler import Steps, Wait


def _deadline(call: OpenCall[TimerRecord | ReceiveRecord | PollRecord], duration: int | None) -> int | None:
    """Fixed when the wait first has one, so that no restart moves it."""
    if call.record.deadline is None and duration is not None:
        call.record.deadline = call.run.now() + duration
        call.save()
    return call.record.deadline


def _extend(call: OpenCall[ReceiveRecord], timeout: int | None) -> None:
    """Changed code may have lengthened or removed the timeout, which must not fire sooner than that code asks."""
    record = call.record
    deadline = None if timeout is None else record.created_at + timeout
    if record.deadline is not None and not record.settled and (deadline is None or deadline > record.deadline):
        record.deadline = deadline
        call.save()


def sleep(call: OpenCall[TimerRecord]) -> Steps[None]:
    command: Sleep = call.command
    if command.until is not None and call.record.deadline is None:
        call.record.deadline = command.until
    deadline = _deadline(call, command.duration)
    while not call.record.settled:
        if call.stopped:
            _end_timer(call, "cancelled")
        elif (yield Wait(at=deadline)):
            _end_timer(call, "completed")
            if call.run.row.marked_until is not None:
                lost_commits.passed_sleep(call, fixed=command.until is not None)


def _end_timer(call: OpenCall[TimerRecord], state: Literal["completed", "cancelled"]) -> None:
    if call.record.concurrent:
        call.record.ended_after = call.run.body.entries.position
    call.settle(state)


def receive(call: OpenCall[ReceiveRecord]) -> Steps[None]:
    command: Receive = call.command
    mailbox, record, name = call.run.mailbox, call.record, command.event
    record.event = name
    record.shape = outline_of(command.codec)
    _extend(call, command.timeout)
    deadline = _deadline(call, command.timeout)
    mailbox.listen(name, call)
    while not record.settled:
        event = mailbox.next_event(name, call)
        if call.stopped:
            call.settle("cancelled")
        elif event is None or (deadline is not None and event.sent_at > deadline):
            if (yield Wait(at=deadline)):
                timeout = spelled(command.timeout or 0)
                call.settle("failed", failures.record(ReceiveTimeout(f"No {name!r} event came within {timeout}")))
        # What falls due is delivered at once, so an event is never consumed by an await that is then cancelled.
        elif (yield Wait(at=event.sent_at, rank=event.id)) and mailbox.next_event(name, call) is event:
            mailbox.take_event(name)
            call.run.changes.related.messages.append((event, _take(call, event)))
            if record.settled and isinstance(command, ReceiveRequest):
                record.request = event.token
                call.run.changes.related.requests.taken.append(event.token)
    mailbox.unlisten(name, call)


def _take(call: OpenCall[ReceiveRecord], event: Message) -> str | None:
    """Answer the wait with this event, or return why it is rejected."""
    if event.call not in (None, call.record.position):
        return "It was sent to an earlier wait, which had ended before it came."
    try:
        call.settle("completed", adopted(call.command.codec, event.body or "null"))
    except UnstorableValue as error:
        return str(error)
    return None


def poll(call: OpenCall[PollRecord], what: StepCall[Any], policy: Policy, deadline: int | None = None) -> Steps[None]:
    """Check a condition once, on the wait's own entry. That is left settled unless the answer was a plain no."""
    run, record = call.run, call.record
    began = run.now()
    call.woken = False
    record.checked_at = None
    yield from perform(call, record, what, policy, deadline=deadline)
    if record.writes:
        run.context_changed()
    if record.state in ("failed", "cancelled"):
        return
    record.polls += 1
    if record.state == "completed" and what.step.signature.result.decode(record.outcome or "null"):
        return
    began = record.attempts[-1].started_at if record.attempts else began
    run.apply(record, on.Restarted())
    if not call.woken:  # or else the answer may be older than the wake
        record.checked_at = began


def wait_until(call: OpenCall[PollRecord]) -> Steps[None]:
    command: WaitUntil = call.command
    record = call.record
    record.every = command.every
    deadline = _deadline(call, command.timeout)
    if record.state == "retrying" and not record.attempts:
        record.checked_at = None  # an operator has retried it after its timeout
    while not record.settled or record.unchecked:
        checked_at = record.checked_at
        if checked_at is None:
            yield from poll(call, command.call, command.policy, deadline)
        elif call.stopped:
            call.settle("cancelled")
        elif deadline is not None and checked_at >= deadline:
            error = WaitTimeout(f"{command.call.name} was still false after {spelled(command.timeout or 0)}")
            call.settle("failed", failures.record(error))
        else:
            times = [deadline, None if command.every is None else checked_at + command.every]
            record.next_at = min((each for each in times if each is not None), default=None)
            if (yield Wait(at=record.next_at)):
                record.checked_at = None
    call.save()
