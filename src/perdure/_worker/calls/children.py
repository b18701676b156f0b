"""Spawning children, and waiting for them. A child is inserted in the same transition as the entry that names it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import Any

from perdure._model import call_events as on
from perdure._model import failures
from perdure._model.errors import ChildFailed, KeyConflict, UnstorableValue, UsageError
from perdure._model.flow_control import Gate
from perdure._model.limits import checked_key
from perdure._model.records import ChildRecord, GroupRecord, Record, RunNotes
from perdure._model.steps import StepCall
from perdure._model.times import SECOND
from perdure._model.workflows import WorkflowCall, taken
from perdure._replay.ambient import derived
from perdure._replay.commands import Diverged, Join, ResultsPage, Spawn, SpawnEach
from perdure._replay.history import split_name
from perdure._store import relaying, starting
from perdure._store.relaying import WHOLE
from perdure._worker.calls.call import OpenCall
from perdure._worker.calls.steps import perform
from perdure._worker.run.scheduler import PARK, Steps, Wait

_PAGE = 1000  # children in one transition
_LONGEST_PAUSE = 60 * SECOND  # between two reads of a page that has an open child


def _identities(call: OpenCall[Record]) -> Callable[[int], tuple[str, str]]:
    """Each child's id and seed. Neither is random, so one spawned again after lost commits has the same keys."""
    run = call.run
    label, number = split_name(call.record.name)
    secret = derived(run.row, run.notes, f"children@{label}")
    base = int.from_bytes(blake2b(b"ids", key=secret, digest_size=8).digest()) >> 5

    def identity(ordinal: int) -> tuple[str, str]:
        # Ids begin with the parent's time and then count up, which keeps children together and in their order.
        place = (number << 28) + ordinal + 1
        seed = blake2b(b"%d" % place, key=secret, digest_size=16).hexdigest()
        return f"{run.row.id[:11]}{base + place:015x}", seed

    return identity


def _add(
    call: OpenCall[Record], wanted: list[WorkflowCall[Any]], first: int, keys: Iterable[str | None], share: Gate | None
) -> str:
    """Returns the id of the last."""
    run, row, command = call.run, call.run.row, call.command
    notes = RunNotes()
    if share is not None:
        notes["share"] = list(share)
    if "trace" in run.notes:
        notes["trace"] = run.notes["trace"]
    children, settings = run.changes.related.children, run.services.settings
    identity = _identities(call)
    for ordinal, (each, key) in enumerate(zip(wanted, keys, strict=True), first):
        gate = share
        if gate is None and each.workflow.limits:
            with suppress(UsageError):  # the child's own worker reports it
                gate = each.first_gate()
        queue = command.queue or each.workflow.queue or row.queue
        if settings.root is not None:
            settings.learn(each.workflow, queue)
        children.append(
            starting.NewRun(
                *identity(ordinal), each.name, key, queue, row.priority, each.input, each.notes(notes),
                row.id, call.record.position, ordinal, int(command.detach), row.root_id or row.id, 0, gate,
                run.body.tags,
            )
        )  # fmt: skip
    call.save()
    return children[-1].id


def spawn(call: OpenCall[ChildRecord]) -> Steps[None]:
    command: Spawn = call.command
    run, record, wanted = call.run, call.record, command.call
    record.key = command.key
    if not record.settled and record.child is None:
        if not (yield from call.turn()):
            call.settle("cancelled")
            return
        record.child = _add(call, [wanted], WHOLE, [command.key], None)
    if record.kind == "child":
        yield from _await(call, record.child or "", WHOLE, record.position)
        return
    if command.key is not None and not record.settled:
        yield from call.committed()
        identity = wanted.name, command.key
        found = yield from call.query(partial(starting.by_keys, keys=[identity], own=record.child))
        child, given = found.get(identity, (record.child, wanted.input))
        if child is not None and child != record.child:
            if wanted.workflow.signature.changed(given, wanted.input, strictly=True):
                error = KeyConflict(f"Run {child} of {wanted.name} has the key {command.key!r}, and other arguments.")
                call.settle("failed", failures.record(error))
                return
            record.child = child
            record.foreign = True
            # This keeps it from being pruned.
            run.changes.related.joins.append((run.row.id, record.position, child, WHOLE, "attached"))
    if not record.settled:
        call.settle("completed")


def join(call: OpenCall[ChildRecord]) -> Steps[None]:
    command: Join = call.command
    call.record.owner = command.position
    call.record.child = command.target
    if command.target is None:
        yield from _await(call, call.run.row.id, command.position, command.position)
    else:
        yield from _await(call, command.target, WHOLE, command.position)


def _await(call: OpenCall[ChildRecord | GroupRecord], target: str, part: int, spawned_at: int) -> Steps[None]:
    run, record = call.run, call.record
    if record.state == "cancelled" and not call.stopped and record.joined == "answered":
        _fail(call, target, "cancelled", None)  # the body now wants a child that it had cancelled
    while not record.settled:
        if record.joined is None:
            record.joined = "asked"
            run.changes.related.joins.append((run.row.id, record.position, target, part, "waiting"))
            call.save()
        if call.orphaned:
            return  # the child goes on, and a retry of this run waits for it again
        if call.stopped and not call.command.guarded:
            call.settle("cancelled")
            return
        if call.stopped and record.joined == "asked":
            record.joined = "cancelling"
            run.changes.related.cascades.append((run.row.id, spawned_at, spawned_at))
            call.save()
        message = run.mailbox.joined.get(record.position)
        if (yield PARK if message is None else Wait(at=message.sent_at, rank=message.id)) and message is not None:
            state, outcome = relaying.read_answer(run.mailbox.take_joined(record.position))
            record.joined = "answered"
            run.changes.related.messages.append((message, None))
            if record.kind == "group":
                state = "cancelled"  # it waited only for the children of a spawning that was cut short
            if state == "completed":
                call.settle("completed", outcome)
            elif state == "cancelled" and call.stopped:
                call.settle("cancelled")
            else:
                _fail(call, target, state, outcome)


def _fail(call: OpenCall[Record], child: str, state: str, outcome: str | None) -> None:
    name = call.record.name.rpartition(":")[2]
    how = f"failed with {failures.describe(outcome)!s:.500}" if state == "failed" and outcome else f"was {state}"
    error = ChildFailed(f"The child {name} (run {child}) {how}", child, state)
    error.__cause__ = failures.rebuild(outcome) if state == "failed" and outcome else None
    call.settle("failed", failures.record(error))


def spawn_each(call: OpenCall[GroupRecord]) -> Steps[None]:
    command: SpawnEach = call.command
    run, record, execution = call.run, call.record, call.run.body
    group = f"limit of group {record.position} of run {run.row.id}"
    share = None if command.limit is None else Gate(group, command.limit)
    if record.joined is not None:
        yield from _await(call, run.row.id, record.position, record.position)
        return
    try:
        while command.pager is None and not record.settled and execution.inside(lambda: command.catch_up(record)):
            yield from call.committed()  # so that the other runs get a turn
        while not record.settled and (yield from call.turn()):
            if command.pager is None:
                wanted = execution.inside(lambda: command.take(_PAGE))
                more = bool(wanted)
            else:
                wanted, more = yield from _next_page(call, command.pager)
            if wanted:
                _add(call, wanted, record.count, execution.inside(partial(_keys, command, wanted)), share)
                record.count += len(wanted)
            if command.pager is None:
                record.digest = command.digest  # only now, since a key that fails leaves the page unspawned
            if more:
                yield from call.committed()
            elif not record.settled:
                call.settle("completed")
    except Diverged as error:
        execution.diverge(error)
        return
    except Exception as error:
        call.settle("failed", failures.record(error))
    if call.stopped and not call.orphaned and record.state not in ("completed", "failed"):
        if record.count and not command.detach:
            run.apply(record, on.Restarted())
            yield from _await(call, run.row.id, record.position, record.position)
        else:
            call.settle("cancelled")


def _keys(command: SpawnEach, wanted: list[WorkflowCall[Any]]) -> list[str | None]:
    return [None if command.key_of is None else checked_key(command.key_of(each)) for each in wanted]


def _next_page(call: OpenCall[GroupRecord], pager: StepCall[Any]) -> Steps[tuple[list[WorkflowCall[Any]], bool]]:
    record, signature = call.record, pager.step.signature
    values = {**pager.values(), **signature.arguments.decode(record.cursor or "{}")}
    what = StepCall(pager.step, signature.text(values), pager.key)
    what.used = True

    def encode(page: Any) -> str:
        if not (isinstance(page, tuple) and len(page) == 2 and isinstance(page[0], list | tuple)):
            raise UnstorableValue(f"{pager.name} must return Page([calls], cursor), not a {type(page).__name__}.")
        for each in page[0]:
            taken(each, "spawn_each")
        return "null" if page[1] is None else signature.arguments.text({"cursor": page[1]})

    page = yield from perform(call, record, what, pager.step.policy(call.run.body.workflow.retry), encode=encode)
    if record.state != "completed":
        return [], False
    cursor = record.outcome
    call.run.apply(record, on.Restarted())
    if record.settled_by is not None:  # a page cannot be given by hand, so it is fetched again
        record.settled_by = None
        return [], True
    record.cursor = cursor
    return list(page[0]), cursor != "null"


def page(call: OpenCall[Record]) -> Steps[None]:
    command: ResultsPage = call.command
    run, record = call.run, call.record
    read = partial(relaying.results, parent=run.row.id, call=command.position, after=command.after, limit=command.size)
    while not record.settled:
        if (found := (yield from call.query(read))) is not None:
            call.settle("completed", found)
        elif call.stopped:
            call.settle("cancelled")
        else:
            yield Wait(at=run.now() + min(max(run.now() - record.created_at, SECOND), _LONGEST_PAUSE))
