"""What a body can ask of the engine. A command says how it is named, compared and read back."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from typing import Any

from pydantic_core import from_json

from perdure._model import failures, requests
from perdure._model.codec import Codec
from perdure._model.cron import Cron
from perdure._model.errors import UsageError
from perdure._model.records import ChildRecord, GroupRecord, Kind, Record, StepRecord
from perdure._model.retry import Policy
from perdure._model.signature import Signature
from perdure._model.steps import Step, StepCall
from perdure._model.workflows import Workflow, WorkflowCall, taken
from perdure._replay.watchdog import made_progress

_MOST_AHEAD = 100_000  # calls of a source that are held in memory, to tell it from a kept group's
_BYTES_AHEAD = 64_000_000


class Diverged(Exception):
    """The code does not fit the history."""


class Command:
    kind: Kind
    label: str  # with its occurrence, this identifies the call
    contract: str | None = None
    effect = False  # it changes the world, so changed code may not make it on a guess
    optional: Sequence[str] = ()  # the parameters that the call could have left to their defaults
    guarded = False  # cancelling its await waits for its outcome
    posted = False  # it is never awaited, and has no outcome

    def input(self) -> str | None:
        return None

    def differs(self, record: Record) -> str | None:
        """What is not as it was recorded."""
        return None

    def result(self, record: Record) -> Any:
        return None

    def error(self, record: Record) -> BaseException:
        return failures.restore(record.outcome or "")


class StepCommand(Command):
    """A call of a step, and the base of the waits that call one."""

    kind: Kind = "step"

    def __init__(self, call: StepCall[Any]) -> None:
        self.call, self.step = call, call.step
        self.label, self.contract = call.step.name, call.step.contract
        self.effect = self.guarded = self.contract != "idempotent"
        self.optional = call.step.optional

    def input(self) -> str:
        # A person may have to look a writer up at its provider, so it keeps its arguments whole while it is open.
        return self.call.input if self.step.writer else self.step.signature.compact(self.call.input)

    def differs(self, record: Record) -> str | None:
        if isinstance(record, StepRecord) and requests.is_frozen(record):
            return requests.conflict(record, self.call)
        optional = [*record.optional, self.step.key_param or ""]
        return self.step.signature.changed(record.input or "{}", self.call.input, optional)

    def result(self, record: Record) -> Any:
        return self.step.signature.result.decode(record.outcome or "null")

    def error(self, record: Record) -> BaseException:
        return failures.restore(record.outcome or "", self.step.known_errors)


class WaitUntil(StepCommand):
    kind = "wait_until"

    def __init__(self, call: StepCall[Any], every: int | None, timeout: int | None, policy: Policy) -> None:
        super().__init__(call)
        self.label = f"wait_until:{call.name}"
        self.every, self.timeout, self.policy = every, timeout, policy


class Repeat(StepCommand):
    kind = "repeat"

    def __init__(
        self,
        call: StepCall[Any],
        grid: int | Cron,
        until: StepCall[Any] | None,
        start: int | None,
        expiry: int,
        fails: bool,
    ) -> None:
        super().__init__(call)
        self.label = f"repeat:{call.name}"
        self.grid = grid  # an interval, or a line
        self.until, self.start, self.expiry, self.fails = until, start, expiry, fails

    def result(self, record: Record) -> Any:
        return self.until and self.until.step.signature.result.decode(record.outcome or "null")


@dataclass
class Sleep(Command):
    kind: Kind
    label: str
    duration: int = 0
    until: int | None = None


@dataclass
class Receive(Command):
    event: str
    codec: Codec
    timeout: int | None

    def __post_init__(self) -> None:
        self.kind, self.label = "receive", f"receive:{self.event.replace('#', '##')}"

    def result(self, record: Record) -> Any:
        return self.codec.decode(record.outcome or "null")


@dataclass
class Spawn(Command):
    """Start a child and give its id or, as the kind `child`, wait for it too and give its result."""

    kind: Kind
    call: WorkflowCall[Any]
    key: str | None = None
    queue: str | None = None
    detach: bool = False

    def __post_init__(self) -> None:
        self.label, self.optional = f"{self.kind}:{self.call.name}", self.call.workflow.signature.optional
        self.effect = self.guarded = True

    def input(self) -> str:
        return self.call.workflow.signature.compact(self.call.input)

    def differs(self, record: Record) -> str | None:
        changed = self.call.workflow.signature.changed(record.input or "{}", self.call.input, record.optional)
        return "key" if record.key != self.key else changed

    def result(self, record: Record) -> Any:
        if self.kind == "spawn":
            assert isinstance(record, ChildRecord)
            return record.child, record.position, record.foreign
        return self.call.workflow.signature.result.decode(record.outcome or "null")


@dataclass
class Join(Command):
    """Wait for the child `target` or, with no target, for the group that the call at `position` spawned."""

    label: str
    position: int
    target: str | None
    signature: Signature | None
    guarded: bool

    def __post_init__(self) -> None:
        self.kind = "join"

    def differs(self, record: Record) -> str | None:
        assert isinstance(record, ChildRecord)
        return None if (record.child, record.owner) == (self.target, self.position) else "child"

    def result(self, record: Record) -> Any:
        return (self.signature.result.decode if self.signature else from_json)(record.outcome or "null")


@dataclass
class ResultsPage(Command):
    position: int
    after: int
    size: int

    def __post_init__(self) -> None:
        self.kind, self.label = "page", "page"

    def input(self) -> str:
        return f'{{"group":{self.position},"after":{self.after}}}'

    def differs(self, record: Record) -> str | None:
        return None if record.input == self.input() else "page"

    def result(self, record: Record) -> Any:
        return from_json(record.outcome or "[]")


@dataclass
class SpawnEach(Command):
    """Start a child for each call of an iterable, or of the pages of a step."""

    source: Iterable[WorkflowCall[Any]]
    pager: StepCall[Any] | None
    limit: int | None
    queue: str | None
    detach: bool
    key_of: Callable[[WorkflowCall[Any]], object] | None = None
    count: int = 0
    seen: dict[str, Workflow[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.kind, self.label = "group", "spawn_each" if self.pager is None else f"spawn_each:{self.pager.name}"
        self.effect = self.guarded = True
        self._calls = iter(self.source)
        self._hash = hashlib.sha256()
        self._former = False
        self._others: set[int] = set()  # the positions of groups that are known to have had another source

    @property
    def digest(self) -> str:
        """Of the calls taken so far."""
        return self._hash.hexdigest()[:32]

    def take(self, count: int, size: int = 8_000_000) -> list[WorkflowCall[Any]]:
        """The source's next calls. This runs the user's code, so it must happen inside the run's loop."""
        calls = []
        for item in islice(self._calls, count):
            call = taken(item, "spawn_each")
            self.seen[call.name] = call.workflow
            arguments = call.workflow.signature.arguments
            fingerprint = (arguments.former_fingerprint if self._former else arguments.fingerprint)(call.input)
            self._hash.update(f"{call.name}\0{fingerprint}\0".encode())
            calls.append(call)
            made_progress()
            if (size := size - len(call.input)) < 0:
                break
        self.count += len(calls)
        return calls

    def catch_up(self, record: GroupRecord) -> bool:
        """Pass over the next of the calls that were spawned before, and say whether there may be more to pass."""
        spawned = record.count
        self._former = record.format == 1
        if self.count < spawned and self.take(min(spawned - self.count, 1000)):
            return True
        if spawned and not record.accepted and self.digest != record.digest:
            raise Diverged(f"The source of {record.name} no longer begins with the {spawned:,} calls that it spawned")
        return False

    def tell_from(self, kept: Iterable[Record]) -> None:
        """Read ahead, inside the run's loop, so that `differs` knows which of these groups had another source.

        A source that differs from a larger group's shows only later, as one that has diverged.
        """
        groups = [each for each in kept if isinstance(each, GroupRecord) and each.input is None and not each.accepted]
        groups = [each for each in groups if each.count <= _MOST_AHEAD]
        if self.pager is not None or not groups:
            return
        ahead, error, room = [], None, _BYTES_AHEAD
        try:
            for item in islice(self._calls, 1 + max(each.count for each in groups)):
                ahead.append(item)
                made_progress()
                if isinstance(item, WorkflowCall) and (room := room - len(item.input)) < 0:
                    groups = [each for each in groups if each.count < len(ahead)]
                    break
        except Exception as raised:
            error = raised
        self._calls = _put_back(ahead, error, self._calls)
        self._others = {each.position for each in groups}
        for former in {each.format == 1 for each in groups}:
            trial = replace(self, source=ahead, seen={})  # one for all the groups, so that each call is digested once
            with suppress(Exception):  # an item that is no call, which none of the larger groups had
                for record in sorted(
                    (each for each in groups if (each.format == 1) == former), key=attrgetter("count")
                ):
                    with suppress(Diverged):
                        while trial.catch_up(record):
                            pass
                        if record.state != "completed" or (len(ahead) == record.count and error is None):
                            self._others.remove(record.position)

    def input(self) -> str | None:
        return self.pager and self.pager.step.signature.compact(self.pager.input)  # type: ignore[return-value]

    def differs(self, record: Record) -> str | None:
        if self.pager is None or record.input is None:
            return None if record.input == self.input() and record.position not in self._others else "source"
        return self.pager.step.signature.changed(record.input, self.pager.input)

    def result(self, record: Record) -> Any:
        assert isinstance(record, GroupRecord)
        # The source is consumed on every pass, since the body may depend on what iterating it does.
        if self.pager is None:
            while self.catch_up(record):
                pass
            if self.take(1) and not record.accepted:
                raise Diverged(f"The source of {record.name} now has more calls than it spawned")
        return record.position, record.count


def _put_back(ahead: list[Any], error: Exception | None, rest: Iterable[Any]) -> Iterator[Any]:
    """A source as it was before `ahead`, and then perhaps `error`, were read from it."""
    yield from ahead
    if error is not None:
        raise error
    yield from rest


def step_call(call: object, taker: str, *, idempotent: bool) -> StepCall[Any]:
    """Check that `call` is a step's call that `taker` may repeat, and note that it has been used."""
    if not isinstance(call, StepCall):
        getattr(call, "close", lambda: None)()
        name = call.name if isinstance(call, Step) else "my_step"
        raise UsageError(f"{taker} takes a call of a step, as in {taker}({name}(...)), not {call!r:.80}.")
    call.used = True
    if idempotent and call.step.contract != "idempotent":
        raise UsageError(f"{taker} calls {call.name} again and again, so it must be @step.idempotent.")
    return call
