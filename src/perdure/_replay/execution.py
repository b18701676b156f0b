"""One pass over a body: outcomes go in, commands come out."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import Any, TypeVar

from perdure._model import call_events as on
from perdure._model import rules
from perdure._model.calls import Call, Runtime, runtime
from perdure._model.errors import DefinitionError, UnstorableValue, UsageError
from perdure._model.matching import leaves
from perdure._model.records import Record, RunNotes, RunRow, StepRecord, TimerRecord, merged
from perdure._model.steps import Step, StepCall
from perdure._model.times import LONGEST, SECOND, spelled
from perdure._model.transitions import apply
from perdure._model.variables import Variables
from perdure._model.workflows import Workflow
from perdure._replay import leftovers
from perdure._replay.commands import Command, Diverged, Sleep, Spawn, SpawnEach, StepCommand
from perdure._replay.cursor import HistoryCursor
from perdure._replay.endings import ROLL_BACK, Continued, Ending, Halted, Raised, Returned
from perdure._replay.entries import Entries
from perdure._replay.lookahead import Lookahead, Upcoming
from perdure._replay.loop import RunLoop
from perdure._replay.patches import Patches
from perdure._replay.pending import Pending

T = TypeVar("T")


class Execution(Runtime):
    """The holder of a run takes new calls from `opened`, and those whose await was cancelled from `stopped`."""

    # With so many attributes, Python would give each pass a dictionary of its own.
    __slots__ = (
        "_issued", "_loop", "_now", "_origin", "_owed", "_patches", "_posted", "_redoing", "_root", "_source", "_steps",
        "_unopened", "_unreal", "_variables", "awaited", "cancelled_after", "closed", "cursor", "edits", "ending",
        "entries", "errors", "made", "notes", "opened", "outbox", "records", "replaying", "rewinds",
        "run", "save", "seen", "stamp", "stopped", "tags", "unwanted", "values", "workflow", "workflows",
    )  # fmt: skip

    def __init__(
        self,
        workflows: Mapping[str, Workflow[..., Any]],
        run: RunRow,
        notes: RunNotes,
        records: list[Record],
        save: Callable[[Record], None],
        *,
        accept_changes: bool = False,
        variables: Variables | None = None,
        unreal: bool = False,
    ) -> None:
        self.workflows, self.workflow = workflows, workflows[run.workflow]
        self.run, self.notes, self.records, self.save = run, notes, records, save
        self.entries = Entries(records, notes.get("base", 0), save)
        self.awaited: dict[int, Pending] = {}  # by number
        self.opened: list[Pending] = []
        self.stopped: list[Pending] = []
        self.ending: Ending | None = None
        self.values: dict[str, str] = {}  # the context; replaced on each write, so that an attempt can keep a snapshot
        self.tags = run.tags  # as JSON
        self._unreal = unreal  # it is only tried, so nothing that it logs has happened
        self.replaying = bool(records) or unreal
        self.closed = False
        self.outbox = None
        self.made = 0  # calls so far
        self.errors: dict[int, tuple[BaseException, Record, int]] = {}  # each with the calls made before it was seen
        self.unwanted: tuple[int, ...] = ()  # positions of the calls that gave a cancelled await their errors
        self.cancelled_after: int | None = None  # the position of the cancellation, once the body has been told
        self.stamp = self._origin = self._now = 0
        self._variables = variables
        self.rewinds = self.entries.rewinds
        calls = self.rewinds.calls
        self.cursor = HistoryCursor(calls, accept_changes, self.entries.spares, self._look_ahead) if calls else None
        self.seen = 0  # the place of the last outcome that the body was given
        self._source: HistoryCursor | Lookahead | None = self.cursor  # of stored outcomes, up to the frontier
        self.edits = self.cursor.edits.assumed if self.cursor else []  # in words
        self._owed: tuple[Pending, Ending | None] | None = None  # a timer that the run owes, and what it holds back
        self._loop = RunLoop(self, variables)  # type: ignore[abstract]
        self._redoing: Pending | None = None  # a stored outcome that waits for its lost writes to be made again
        self._root: asyncio.Task[None] | None = None
        self._issued: list[Pending] = []
        self._posted: list[Pending] = []
        self._unopened: list[Pending] = []
        self._steps: dict[str, Step[..., Any]] = {}
        self._patches = Patches(records)

    # What the holder calls

    def start(self, now: int) -> None:
        """Run the body, and deliver the stored outcomes."""
        self._now = now
        self.stamp = self._origin = self.rewinds.origin or now
        try:
            values = self.workflow.signature.read(self.notes.get("input", self.run.input))
        except UsageError as error:
            self.halt("diverged", f"{error} {ROLL_BACK}")
            return
        self._root = self._loop.start(self._body(values))
        self._advance(None)

    def deliver(self, pending: Pending, now: int) -> None:
        """Give the body a new outcome."""
        assert pending.record is not None
        self._now = now
        if self._owed is not None:
            self._end_owed()
            return
        if pending is self._redoing:
            self._redoing = None
            self._advance(pending)
            return
        self.replaying = self._unreal
        if self.cursor is None:
            self.entries.number_outcome(pending.record, max(self.stamp, now))
        else:
            self.cursor.place_outcome(pending)
            # It takes no time, or `now()` would change for the calls that were stored after it.
            pending.record.stamp = self.stamp
            self.save(pending.record)
        self._advance(pending)

    def prepare_cancel(self) -> bool:
        """Whether the body is still there to be told of a cancellation."""
        if self._owed is not None:
            self._owed[0].abandon()
            self._end_owed()
        return self.ending is None

    def cancel(self, now: int) -> Record:
        assert not self.catching_up, "a cancellation is delivered at the frontier"
        self._now = now
        self.replaying = False
        record = self.entries.add(self.entries.next_name("run:cancel"), "cancel", now)
        apply(record, on.Settled("completed", None, now))
        self.entries.number_outcome(record, max(self.stamp, now))
        self._advance(record)
        return record

    @property
    def catching_up(self) -> bool:
        """The pass is short of the frontier, as when it waits for a step that changed code has added."""
        return self.cursor is not None

    def inside(self, work: Callable[[], T]) -> T:
        """Run the user's code, such as a generator of calls, as a part of the body."""
        results: list[T] = []
        self._loop.run_until_idle(lambda _: results.append(work()))
        return results[0]

    def halt(self, reason: str, detail: str) -> None:
        """This overrules the way in which the body has ended, if it has."""
        if not isinstance(self.ending, Halted):
            self.ending, self._loop.halted = Halted(reason, detail), True

    def diverge(self, error: Exception) -> None:
        self.halt("diverged", f"{str(error).rstrip('.')}. {ROLL_BACK}")

    def end(self, ending: Ending) -> None:
        if not self._loop.halted:
            self.ending, self._loop.halted = ending, True
            leftovers.report(self._loop, failed=isinstance(ending, Raised | Halted))

    def close(self) -> None:
        self.closed = True
        self.replaying = True  # what the body logs while it is unwound did not happen
        self._loop.close()
        # Without these cycles the run is freed at once, and the garbage collector has nothing to do.
        del self._loop.runtime, self.save, self.entries.save
        self.awaited.clear()
        self.errors.clear()
        self._root = self.cursor = self._source = self._owed = self._redoing = None

    # What the body calls

    def perform(self, call: Call[Any]) -> Generator[Any, None, Any]:
        if isinstance(call, StepCall):
            return self.issue(StepCommand(call)).__await__()
        return self.issue(Spawn("child", call)).__await__()  # type: ignore[arg-type]

    def issue(self, command: Command) -> Pending:
        pending = Pending.of(command, self._loop)
        if not self._loop.halted:
            self.awaited[pending.number] = pending
            self._issued.append(pending)
        return pending

    def post(self, command: Command) -> None:
        """Make a call that is never awaited. It counts even if the body ends right after it."""
        if not self._loop.halted:
            self._posted.append(Pending.of(command, self._loop))

    def timer(self, delay: float) -> Pending:
        duration = round(max(0, min(delay * SECOND, LONGEST)))
        return self.issue(Sleep("timer", f"timer:{spelled(duration)}", duration))

    def elapsed(self) -> float:
        return (self.stamp - self._origin) / SECOND

    def patched(self, name: str) -> bool:
        patches = self._patches
        patches.unasked.pop(name, None)
        if name not in patches.answers and not self._loop.halted:
            patches.add(name, self._source is None or not self._source.behind)
            if self._source is None:
                patches.store(self.entries, self._now)
            elif not patches.answers[name]:
                self.edits.append(f"the new {name} is False")
        return patches.answers.get(name, False)

    def warn(self, message: str, error: BaseException | None) -> None:
        if not self.replaying:
            extra = {"run_id": self.run.id, "workflow": self.run.workflow}
            cause = "" if error is None else f" ({type(error).__name__})"
            logging.getLogger("perdure.workflow").warning("%s%s", message, cause, extra=extra)

    # The pass itself

    async def _body(self, values: dict[str, Any]) -> None:
        signature = self.workflow.signature
        try:
            result = await leftovers.finished(signature.bound(self.workflow.fn, values)(), self._loop, self)
        except BaseException as error:
            self.end(Raised(error))
            return
        try:
            self.end(Returned(signature.result.text(result)))
        except UnstorableValue as error:
            self.end(Halted("unstorable_result", f"{error} Then retry the run."))

    def _advance(self, delivery: Pending | Record | None) -> None:
        try:
            while True:
                self._loop.run_until_idle(None if delivery is None else self._hand_over, delivery)
                if self._posted and not isinstance(self.ending, Halted):
                    self._arm_posted()
                if self.ending is None:
                    self._arm()
                if self.ending is not None or self._source is None:
                    break
                if (delivery := self._source.next(self.awaited)) is None:
                    break
                self.replaying = True
                if isinstance(delivery, Pending) and getattr(delivery.record, "redo", None) and not self._unreal:
                    self._redoing = delivery
                    self.opened.append(delivery)
                    return
            if isinstance(self.ending, Halted):
                return
            if self.cursor is not None:
                self._go_on_from(self.cursor)
            elif self._unopened and self._source is None:
                self._open()
        except (Diverged, UnstorableValue) as error:
            self.diverge(error)
        except DefinitionError as error:
            self.halt("invalid_definition", str(error))

    def _hand_over(self, delivery: Pending | Record) -> None:
        record = delivery if isinstance(delivery, Record) else delivery.record
        assert record is not None
        if record.stamp is not None and record.stamp > self.stamp:
            self.stamp = record.stamp
        self.seen = record.delivered or self.seen
        if isinstance(delivery, Record):
            self.cancelled_after = record.position
            assert self._root is not None
            self._root.cancel()
            return
        pending = self.awaited.pop(delivery.number)
        self.entries.size += len(record.outcome or "") + len(record.input or "")
        if isinstance(record, StepRecord) and record.writes:
            self.values = merged(self.values, record.writes)
        if (raised := pending.answer(record)) is not None:
            if pending.stopping and self.cancelled_after is not None:
                self.unwanted += (record.position,)
            for each in (raised, *leaves(raised)):  # what `except*` leaves of a group is still the call's error
                self.errors[id(each)] = each, record, self.made

    def _arm_posted(self) -> None:
        """They come before the calls that the body now awaits, and do not make those concurrent."""
        posted, self._posted = self._posted, []
        for pending in posted:
            pending.armed = True
            pending.concurrent = any(each.armed for each in self.awaited.values())
            self.made += 1
            if self._source is not None:
                self._source.match([pending], self._now)
            if pending.record is None:
                self._unopened.append(pending)
            else:
                pending.set_result(None)

    def _arm(self) -> None:
        """The body is idle: the calls that it still awaits are now real."""
        issued, self._issued = self._issued, []
        calls = []
        for pending in issued:
            if pending.done():
                continue
            calls.append(pending)
            pending.armed = True
            pending.concurrent = len(self.awaited) > 1
            self.made += 1
            command = pending.command
            if isinstance(command, StepCommand):
                first = self._steps.setdefault(command.step.name, command.step)
                if first is not command.step:
                    rules.refuse_namesakes(first.name, first.fn, command.step.fn)
        if self._source is not None:
            self._source.match(calls, self._now)
            calls = [each for each in calls if each.record is None or each.record.delivered is None]
        self._unopened += calls

    def _open(self, only: Callable[[Pending], bool] | None = None) -> list[Pending]:
        """Have the calls carried out that the body awaits, and for which the history has no outcome."""
        waiting = [
            each
            for each in self._unopened
            if not each.done() and (each.record or each.command.posted or self.ending is None)
        ]
        self._unopened = []
        if only is not None:
            self._unopened = [each for each in waiting if not only(each)]
            waiting = [each for each in waiting if only(each)]
        entries = self.entries
        if self.rewinds.kept and not self._read_sources(waiting):
            return []
        if obstacle := entries.obstacle(waiting):
            self.halt(*obstacle)
            return []
        for pending in waiting:
            if pending.record is None and not (entries.spares and entries.reuse(pending, self._now)):
                record = entries.enter(pending, self._now)
                if self._now > self.stamp and isinstance(record, TimerRecord):
                    record.late = True
                if entries.spares and self.cursor is None:
                    entries.spares.keep_what_happened()
            if pending.command.posted and pending.record is not None:
                pending.record.stamp = max(self.stamp, self._now)  # it has no outcome, so timers count from here
                pending.set_result(None)
        self.opened += waiting
        return waiting

    def _read_sources(self, calls: list[Pending]) -> bool:
        """A new group is a kept one only if it has the same source. False if reading that has halted the body."""
        for pending in calls:
            if pending.record is None and isinstance(pending.command, SpawnEach):
                self._loop.run_until_idle(pending.command.tell_from, [each for each in self.rewinds.kept if each.kept])
        return not isinstance(self.ending, Halted)

    # Changed code

    def _go_on_from(self, cursor: HistoryCursor) -> None:
        """The history has no more to give for now."""
        if self.ending is None and cursor.behind:
            if cursor.edits.accepting:  # the next pass will have no consent
                cursor.edits.store(self.entries, self._now)
            for pending in self._open(cursor.may_open):
                cursor.opened(pending)
            return
        if self._failed_short_of_frontier(cursor):
            return
        owed = cursor.reach_frontier("continues as new" if isinstance(self.ending, Continued) else "ends")
        cursor.edits.store(self.entries, self._now)
        self._patches.store(self.entries, self._now)
        self.edits += [f"{name} is passed over" for name in self._patches.unasked]
        self.entries.delivered = cursor.history.last_delivered
        self.cursor = self._source = None
        if owed is None:
            self._open()
        else:
            self._begin_owed(*owed)

    def _failed_short_of_frontier(self, cursor: HistoryCursor) -> bool:
        """An error is no sign that the code has given up the rest of the history, unless an operator says so."""
        if not isinstance(self.ending, Raised) or cursor.history.next_call is None:
            return False
        if isinstance(self.ending.error, asyncio.CancelledError) and self.cancelled_after is not None:
            return False
        return not cursor.edits.accepting or any(record.aside for _, record, _ in self.errors.values())

    def _begin_owed(self, record: TimerRecord | None, until: int) -> None:
        """The body has gone past timers that the run has not served, so what it asks for next is held back."""
        length = until - self._now
        timer = Pending.of(Sleep("sleep", f"sleep:{spelled(length)}", length), self._loop)
        timer.armed = True
        timer.record = record or self.entries.enter(timer, self._now)
        timer.name = timer.record.name
        assert isinstance(timer.record, TimerRecord)
        timer.record.aside = False
        timer.record.deadline = timer.record.not_before = until
        self.save(timer.record)
        self._owed = timer, self.ending
        self.ending = None
        self.opened.append(timer)

    def _end_owed(self) -> None:
        assert self._owed is not None
        timer, self.ending = self._owed
        self._owed = None
        assert timer.record is not None
        timer.record.aside = True
        self.save(timer.record)
        self._open()

    def _look_ahead(self, lookahead: Lookahead) -> Upcoming:
        twin = Execution(
            self.workflows, self.run, self.notes, [], lambda record: None, variables=self._variables, unreal=True
        )
        twin.records = self.records
        twin.rewinds = self.rewinds
        twin._patches.answers = dict(self._patches.answers)
        twin._source = lookahead
        with closing(twin):
            twin.start(self._now)
            return Upcoming(lookahead.calls, lookahead.at_anchor or isinstance(twin.ending, Returned | Continued))


def execution(caller: str) -> Execution:
    current = runtime()
    if not isinstance(current, Execution):
        raise UsageError(f"{caller} can be used only in a workflow's body, not in a step or outside a run.")
    return current
