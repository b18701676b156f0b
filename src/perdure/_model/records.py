"""What is stored about a run: its row, the entries of its history, and the messages sent to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic_core import from_json, to_json

from perdure._model.contracts import WRITERS

State = Literal["queued", "running", "waiting", "stalled", "completed", "failed", "cancelled"]
FINISHED = ("completed", "failed", "cancelled")

Kind = Literal[
    "step", "sleep", "timer", "wait_until", "receive", "repeat", "tick", "skipped",
    "child", "spawn", "join", "group", "page", "patch", "cancel", "send", "reply", "rewind",
]  # fmt: skip
CallState = Literal[
    "waiting", "running", "retrying", "reconciling", "unknown", "unstorable", "completed", "failed", "cancelled"
]
End = Literal["ok", "error", "no_effect", "timeout", "lost", "cancelled", "not_started"]
Joined = Literal["asked", "cancelling", "answered"]
MessageKind = Literal[
    "event", "wake", "cancel", "retry", "resolve", "unlock", "late", "checkpoint", "joined", "job", "start", "healed",
    "pause", "resume", "rewind", "fork", "lifted",
]  # fmt: skip

NO_WORKER = ""  # of an attempt that is only presumed to have been made
BODY = 0  # the lane of the calls that a body makes; the finished ticks of a repeat lie in the lane of its position
# What the n-th rewind has undone lies in the lane -n.


class Attempt(NamedTuple):
    number: int
    epoch: int
    worker: str
    started_at: int
    ended_at: int | None = None  # stays None after a timeout or a loss, until the end is seen
    end: End | None = None
    error: str | None = None


class Progress(NamedTuple):
    """How far a step has said that it has come."""

    checkpoint: str | None = None  # as it is stored
    done: float | None = None
    total: float | None = None

    def in_words(self) -> str:
        """Empty unless it says how much is done."""
        if self.done is None:
            return ""
        done, total = (f"{round(each or 0, 2):,}" for each in (self.done, self.total))
        return f"{done} of {total} done ({int(100 * self.done / self.total)}%)" if self.total else f"{done} done"


@dataclass(slots=True)
class _Columns:
    position: int
    name: str
    kind: Kind
    created_at: int
    input: str | None = None
    contract: str | None = None
    state: CallState = "waiting"
    key: str | None = None
    outcome: str | None = None  # the result if completed, the error if failed
    ended_at: int | None = None
    delivered: int | None = None  # its place in the order in which the body saw outcomes
    stamp: int | None = None  # what `now()` says once it is delivered
    attempts: list[Attempt] = field(default_factory=list)
    lane: int = BODY


class Record(_Columns):
    """One entry of a history. Only `transitions.apply` changes its state.

    Each kind of call has a subclass with fields of its own. Their defaults stand on the class and must be immutable,
    so a field costs nothing, in memory or in the database, until it is set.
    """

    version: str | None = None  # of the code that made the call
    optional: Sequence[str] = ()  # parameters that had defaults, to tell them from those that were added later
    format = 2  # in which it was first stored
    # Changed code
    place: Sequence[int] = ()  # its key in the order of calls, if that is not its position
    placed_at: int | None = None  # when the body made it again, in that place
    outcome_place: Sequence[int] = ()  # among the outcomes that share its `delivered`
    aside = False  # the code that last fitted the history does not ask for it
    accepted = False  # by an operator: that a group has another source, or that a cancellation meets another wait
    inserted = False  # format 1: made by changed code, ahead of outcomes that were already stored
    dropped = False  # format 1: an operator accepted that the code no longer asks for it here
    # Going back
    kept: Literal["due", "left"] | None = None  # it lies beyond the point; the new path must make it again, or may
    undone_by: str | None = None

    @staticmethod
    def new(position: int, name: str, kind: Kind, created_at: int) -> Record:
        return _CLASSES.get(kind, Record)(position, name, kind, created_at)

    @property
    def settled(self) -> bool:
        return self.state in FINISHED

    @property
    def called_at(self) -> int:
        """When the body made it, in the place that it now has."""
        return self.placed_at or self.created_at

    @property
    def is_writer(self) -> bool:
        """Whether its attempts are a writer's. Those of a repeat's own entry are polls of its condition."""
        return self.contract in WRITERS and self.kind != "repeat"

    @property
    def begun(self) -> bool:
        """Whether an attempt of it has been made, or may have been."""
        return bool(self.attempts)

    @property
    def in_doubt(self) -> bool:
        return False

    @property
    def unchecked(self) -> bool:
        """Its outcome is an operator's value that has yet to be checked against the step's annotation."""
        return False

    @property
    def call_position(self) -> int:
        """That of the body's call which it is, or belongs to."""
        return self.position

    def own_fields(self) -> dict[str, Any]:
        """The fields of its kind that are not at their defaults."""
        kind, own = type(self), self.__dict__
        return {name: value for name, value in own.items() if value != getattr(kind, name, None)} if own else {}

    def row(self) -> tuple[int, int, str, str, str, str | None, str | None, str]:
        detail = (
            self.created_at, self.contract, self.key, self.ended_at, self.delivered, self.stamp,
            [*map(tuple, self.attempts)], self.own_fields(), 2,  # plain tuples are written several times faster
        )  # fmt: skip
        return (
            self.lane,
            self.position,
            self.name,
            self.kind,
            self.state,
            self.input,
            self.outcome,
            to_json(detail).decode(),
        )

    @staticmethod
    def from_row(row: Any) -> Record:
        lane, position, name, kind, state, arguments, outcome, detail = row
        created_at, contract, key, ended_at, delivered, stamp, attempts, own, *written_in = from_json(detail)
        record = _CLASSES.get(kind, Record)(
            position, name, kind, created_at, arguments, contract, state, key, outcome, ended_at, delivered, stamp,
            [Attempt(*attempt) for attempt in attempts], lane,
        )  # fmt: skip
        vars(record).update(own if written_in else _from_format_1(own))
        return record


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    accepted = any([fields.pop("moved", False), fields.pop("any_source", False)])
    return {**fields, "format": 1, "aside": fields.get("dropped", False), "accepted": accepted}


class TimerRecord(Record):
    deadline: int | None = None
    concurrent = False  # the body awaited other calls beside it
    ended_after: int | None = None  # if so: the last position that had been given out when it ended
    late = False  # it began some time after the outcome before it, as after a retry or a rewind
    # Changed code
    stands_for: str | None = None  # the label of the timer that has taken its place
    first_deadline: int | None = None
    not_before = 0  # no later edit may make it end sooner


class ReceiveRecord(Record):
    event = ""
    shape: str | None = None  # the fields that the event's value must have
    deadline: int | None = None
    request: str | None = None  # the token of its event, if the body can reply to that


class ReplyRecord(Record):
    request: str | None = None


class SendRecord(Record):
    begun = False  # the event may have been sent


class StepRecord(Record):
    """A call that is carried out in attempts."""

    defaults: str | None = None  # the arguments that a writer's first attempt took from its parameters' defaults
    writes: Mapping[str, str | None] | None = None  # to the context
    spent_keys: Sequence[str] = ()  # to which the provider has stored a refusal; the latest 50
    # Its budget
    retry_at: int | None = None  # another attempt has been granted, from this time on
    spent: Mapping[str, int] = MappingProxyType({})  # failed attempts, by the identity of the policy that matched
    since: int | None = None  # the start of the attempt from which max_elapsed counts
    # Its doubt
    doubts: Sequence[int] = ()  # the attempts that may have had an effect
    doubt_since: int | None = None
    unknown_since: int | None = None
    asked = 0  # how often the reconciler was asked
    next_at: int | None = None  # of the next question or, in a wait, of the next poll or tick
    late: Sequence[Any] | None = None  # the `Ending` of a late success that could not be the result yet
    answered = False  # by a late refusal, which the policy has yet to judge
    problem: str | None = None  # why the call needs a person
    returns: str | None = None  # the annotation that a resolved value must fit
    shape: str | None = None  # and its fields
    settled_by: Literal["reconciler", "operator", "late result"] | None = None
    failure: str | None = None  # the error that an operator's value has replaced, until that is checked
    plain: bool | None = None  # set until an operator's value is checked: whether it was plain JSON data
    # Lost commits
    accounted_until = 0  # attempts that the database may have lost before this time have been allowed for
    redo: Literal["due", "differs"] | None = None  # a transactional step's result survived, and its writes did not
    progress: Sequence[Any] | None = None  # the `Progress` of its latest attempt
    # Its job
    queue: str | None = None  # to which it was last offered
    job: str | None = None  # the id of the one that is open; it becomes an attempt here only with its ending
    reports: Sequence[str] = ()  # of that job, which have yet to be judged
    losses = 0  # workers in a row that died with its jobs
    refusals = 0  # workers in a row whose code could not make it
    next_offer: int | None = None  # after a refusal
    # Its limits
    held_by: str | None = None  # the gate that it waits at
    turn = 0  # how often it has given its permits back

    @property
    def in_doubt(self) -> bool:
        return self.state == "unstorable" or (self.state != "completed" and bool(self.doubts))

    @property
    def begun(self) -> bool:
        return bool(self.attempts) or self.job is not None

    @property
    def under_way(self) -> bool:
        """An attempt is, or may be at any moment."""
        return self.state == "running" or self.job is not None

    @property
    def unchecked(self) -> bool:
        return self.plain is not None


class PollRecord(StepRecord):
    """A `wait_until`. Its attempts are those of the current poll."""

    deadline: int | None = None
    every: int | None = None
    polls = 0
    checked_at: int | None = None


class RepeatRecord(PollRecord):
    """Its attempts are polls of its `until`. Its ticks have entries of their own."""

    tick = 0  # the number of the current or the next tick
    cron: str | None = None  # in place of `every`
    tz: str | None = None
    counts: Mapping[str, int] = MappingProxyType({})  # ticks that completed, failed and were skipped


class TickRecord(StepRecord):
    owner = 0  # the position of its repeat
    scheduled_for: int | None = None

    @property
    def call_position(self) -> int:
        return self.owner


class SkipRecord(Record):
    """Ticks that expired together."""

    count = 0
    first: int | None = None
    last: int | None = None


class ChildRecord(Record):
    """Spawning one child, waiting for a child or a group, or both."""

    child: str | None = None
    owner = 0  # in a join: the position of the call that spawned
    foreign = False  # its key named a run that already existed
    joined: Joined | None = None


class GroupRecord(StepRecord):
    """A `spawn_each`. Its attempts are those of the current page."""

    count = 0
    borrowed = False  # in a fork: its children are the original's
    digest: str | None = None
    cursor: str | None = None
    joined: Joined | None = None


class RewindRecord(Record):
    """Marks where a run went back, or was forked. It is no call."""

    to: str | None = None  # the name of the call that it went back to
    by: str | None = None
    origin: int | None = None  # what `now()` says at the top of the body
    numbers: Mapping[str, int] = MappingProxyType({})  # the highest that each label had among the undone calls
    again: Sequence[Sequence[Any]] = ()  # the writes that are to be made anew: each one's label, and its old place
    original: Sequence[Any] | None = None  # in a fork: the id, the key and the seed of the run that it came from,
    until = 0  # which its body sees until it is given an outcome beyond this one

    @property
    def number(self) -> int:
        return int(self.name.partition("#")[2] or 1)


_CLASSES: dict[str, type[Record]] = {
    "step": StepRecord,
    "sleep": TimerRecord,
    "timer": TimerRecord,
    "receive": ReceiveRecord,
    "reply": ReplyRecord,
    "send": SendRecord,
    "wait_until": PollRecord,
    "repeat": RepeatRecord,
    "tick": TickRecord,
    "skipped": SkipRecord,
    "child": ChildRecord,
    "spawn": ChildRecord,
    "join": ChildRecord,
    "group": GroupRecord,
    "rewind": RewindRecord,
}


class RunNotes(TypedDict, total=False):
    spent: dict[str, int]  # errors of the body's own, as for a step
    since: int
    retry_at: int
    accepting: bool  # an operator has accepted changed code, which has yet to be replayed
    misfits: list[str]  # the workers and versions whose code it has not fitted, since it last fitted any
    origin: str  # of the workflow that it was started with, to tell that from a namesake
    generation: int  # how often it has continued as new
    input: str  # the arguments of this generation
    base: int  # positions of this generation start above this one
    rekeyed_at: int  # when a fork or a rewind last gave its writes other AUTO keys than the same path had before
    scheduled_for: int
    share: list[Any]  # the gate of its group or schedule
    emitted: list[int]  # how far the body's stream items had got when its last pass broke off
    trace: dict[str, str]  # the starter's tracing context
    waits: list[list[Any]]  # what it is parked on: each call's kind, name and deadline


class RunRow(NamedTuple):
    id: str
    workflow: str
    key: str | None
    queue: str
    priority: int
    state: State
    reason: str | None  # why it is stalled or failed
    detail: str | None  # that reason, or what it waits for, in words
    input: str
    outcome: str | None  # the result if completed, else the last error
    context: str | None
    notes: str | None
    seed: str
    parent_id: str | None
    parent_call: int | None
    ordinal: int | None  # its place in its group
    root_id: str | None
    epoch: int
    worker: str | None
    losses: int
    mail: int
    wake_at: int | None
    created_at: int
    changed_at: int
    finished_at: int | None
    tags: str | None = None
    size: int | None = None  # of its arguments and history, if they are large
    warm_token: str | None = None  # in a claim: that of this worker's own release, if nothing has touched it since
    lost_with: int | None = None  # how many suspects its last lost worker held
    marked_since: int | None = None  # between these times it may have made writes that the database has lost
    marked_until: int | None = None
    paused: int = 0  # by itself, and not only with its workflow or queue

    def read_notes(self) -> RunNotes:
        notes: RunNotes = from_json(self.notes) if self.notes else {}
        return notes


class Message(NamedTuple):
    id: int
    run_id: str
    kind: MessageKind
    name: str  # of the event, or of the call that it is about
    body: str | None
    sender: str | None
    sent_at: int
    state: Literal["new", "consumed", "rejected", "unread"]
    problem: str | None  # why it was rejected
    token: str = ""  # read only for its run's holder
    call: int | None = None  # the position of the one wait that an event is for


class Ending(NamedTuple):
    """How an attempt ended. As the body of a message it is a late result, or a transactional step's checkpoint."""

    number: int
    epoch: int
    ended_at: int
    end: End
    outcome: str | None = None  # the result or the error
    writes: dict[str, str | None] | None = None
    problem: str | None = None  # why its result could not be stored


def merged(values: dict[str, str], writes: Mapping[str, str | None] | None) -> dict[str, str]:
    """A context, as JSON text by key, after some writes; None deletes."""
    return {key: text for key, text in {**values, **writes}.items() if text is not None} if writes else values


class Resolution(NamedTuple):
    """An operator's word on a call, as the body of a message. It is about the attempts up to `attempt` only."""

    done: bool
    value: str | None = None
    plain: bool = True
    attempt: int = 0
