"""A run in the hands of a worker: its body, the activities that carry out its calls, and its changes."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from perdure._model import decide
from perdure._model.errors import DatabaseError
from perdure._model.records import Ending, Record, RunRow, merged
from perdure._replay.context import as_json
from perdure._replay.execution import Execution
from perdure._store import mail
from perdure._store.claiming import Inbox
from perdure._store.committing import Extras, Receipt, Release, Transition
from perdure._worker import calls, gates, tenure
from perdure._worker.agenda import Agenda
from perdure._worker.changes import Changes
from perdure._worker.mailbox import Mailbox

if TYPE_CHECKING:
    from perdure._worker.engine import Engine
    from perdure._worker.flight import Flight

log = logging.getLogger("perdure.worker")


class Held:
    __slots__ = (
        "_awake", "_context", "_history", "_inboxes", "_shown", "activities", "agenda", "begun", "changes", "closing",
        "context_changed", "disowned", "engine", "execution", "losses", "mailbox", "notes", "now", "permits", "records",
        "released", "retired", "row",
    )  # fmt: skip

    def __init__(self, engine: Engine, row: RunRow, history: list[Any], inbox: Inbox | None) -> None:
        self.engine, self.row, self.losses = engine, row, row.losses
        self.now = engine.clock.now
        self.notes = row.read_notes()
        self.records: list[Record] = []
        self.execution: Execution | None = None
        self.changes, self.mailbox, self.agenda = Changes(row), Mailbox(row.mail), Agenda()
        self.activities = self.agenda.activities
        self.permits = gates.by_position(inbox.permits) if inbox else {}  # whether each ticket is granted
        self.closing = False  # it is to be handed back as soon as nothing holds it
        self.released = False  # its last transition has been made
        self.retired = False  # and has been committed or refused
        self.disowned = False  # the database says that it is another's
        self.begun = self.context_changed = self._awake = False
        self._history, self._inboxes = history, [inbox] if inbox else []
        self._context = row.context or "{}"
        self._shown: dict[str, str] | None = None

    # For activities

    def save(self, record: Record) -> None:
        self.changes.records[record.lane, record.position] = record
        self.engine.committer.changed[self] = None

    def extras(self) -> Extras:
        self.engine.committer.changed[self] = None
        if self.changes.extras is None:
            self.changes.extras = Extras()
        return self.changes.extras

    def revisit(self, record: Record) -> None:
        """Something from outside has changed the record."""
        self.save(record)
        if activity := self.activities.get(record.notes.get("owner", 0) if record.kind == "tick" else record.position):
            activity.poke()

    def progressed(self) -> None:
        tenure.progressed(self)

    def labels(self, record: Record | None = None) -> dict[str, object]:
        attempt = record.attempts[-1].number if record and record.attempts else None
        return {
            "run_id": self.row.id,
            "workflow": self.row.workflow,
            "step": record and record.name,
            "attempt": attempt,
        }

    # For the engine

    def wake(self) -> None:
        if not self._awake:
            self._awake = True
            self.engine.awake.append(self)
            self.engine.stir()

    def receive(self, inbox: Inbox) -> None:
        self._inboxes.append(inbox)
        if self.begun:
            self.wake()

    def hand_back(self, *, now: bool = False) -> None:
        self.closing = True
        if now and not self.released:
            self.advance()
            if not self.released:
                self.release(Release("queued", None, None, None, None, 0))
        self.agenda.poked += self.activities.values()
        self.wake()

    def advance(self) -> None:
        try:
            if not self.released:
                self._advance()
        except Exception as error:
            log.exception("Run %s could not be advanced.", self.row.id, extra=self.labels())
            self._abort(f"{type(error).__name__}: {error!s:.500}")
        self._awake = False

    def landed(self, flight: Flight) -> None:
        activity, ending = flight.activity, flight.ending
        assert ending is not None
        activity.flights.remove(flight)
        if flight.step.writer and flight.is_attempt:
            self.changes.endings.append((flight.record.name, ending))
        if self.released:
            if self.retired:
                self._report_endings()
            self.engine.stir()
            return
        if flight.abandoned and flight.is_attempt and decide.learn(flight.record, ending):
            self.save(flight.record)
        activity.poke()

    def take_transition(self) -> Transition | None:
        changes, execution = self.changes, self.execution
        if self.retired:
            return None
        if execution is not None and (
            self.context_changed or (execution.values is not self._shown and not self.released)
        ):
            self.show_context(execution)
        return changes.take(self.losses)

    def show_context(self, execution: Execution) -> None:
        """A pass that has not caught up with the history knows less than what is stored."""
        self._shown, self.context_changed = execution.values, False
        if execution.catching_up or not (execution.values or self.records):
            return
        values = execution.values
        for activity in self.activities.values():
            if activity.record.kind != "step":
                values = merged(values, activity.record.notes.get("writes"))
        text = as_json(values) if values else "{}"
        if text != self._context:
            self._context = self.changes.context = text
            self.changes.touches_run = True

    def committed(self, transition: Transition, receipt: Receipt, safe_until: float) -> None:
        if isinstance(receipt, DatabaseError):
            log.error("A transition of run %s was refused: %s", self.row.id, receipt, extra=self.labels())
            self.changes.outstanding = False
            if transition.release and transition.release.reason == "engine_error":
                self.retire()
            else:
                self._abort(str(receipt))
            return
        if receipt in ("stale", "busy"):
            if not transition.release:
                log.warning("Run %s was taken from this worker.", self.row.id, extra=self.labels())
            self.retire()
            return
        after = self.changes.applied()
        if self.changes.any:
            self.engine.committer.changed[self] = None
        if transition.extras:
            self.engine.claimer.wanted = True
        if transition.release is not None:
            self.retire()
            tenure.released(self, transition.release, requeued=receipt == "requeued")
        elif self.disowned:
            self.retire()
        else:
            for then in after:
                then(safe_until)

    def disown(self) -> None:
        self.disowned = True
        if not self.changes.outstanding:
            self.retire()

    def release(self, release: Release) -> None:
        self.changes.release = release
        self.engine.committer.changed[self] = None
        self._stop()

    def retire(self) -> None:
        if not self.retired:
            self._stop()
            self.retired = True
            if self.engine.held.get(self.row.id) is self:
                del self.engine.held[self.row.id]
            if self.changes.endings:
                self._report_endings()

    # Moving on

    def _advance(self) -> None:
        if not self.begun:
            self.begun = True
            self.records, self._history = [Record.from_row(row) for row in self._history], []
            if not tenure.begin(self):
                return
        execution = self.execution
        assert execution is not None
        if self._inboxes:
            self.read_mail()
        agenda = self.agenda
        if not agenda.work(self, execution):
            self.engine.host.loop.call_soon(self.wake)
        elif agenda.holding or not tenure.rest(self, execution):
            agenda.set_timer(self)

    def read_mail(self) -> None:
        inboxes, self._inboxes = self._inboxes, []
        for inbox in inboxes:
            self.mailbox.count = max(self.mailbox.count, inbox.mail)
            self.mailbox.take_in(self, inbox.messages)
            gates.notice(self, inbox.permits)
        if self.execution is not None:
            calls.notice_cancel(self)

    # Letting go

    def _abort(self, problem: str) -> None:
        self.changes.discard()
        self.context_changed = False
        detail = f"The engine could not go on with this run: {problem}"
        self.release(Release("stalled", "engine_error", detail, None, None, self.mailbox.count))

    def _stop(self) -> None:
        if self.released:
            return
        self.released = True
        for activity in self.activities.values():
            self.engine.slots.leave(activity)
            for flight in list(activity.flights):
                # A writer is left to finish, since its result is worth having.
                if flight.launched_at is None or not flight.step.writer:
                    flight.interrupt()
        self.agenda.clear()
        self.mailbox.receivers.clear()
        if self.execution is not None:
            self.execution.close()

    def _report_endings(self) -> None:
        endings: list[tuple[str, Ending]]
        endings, self.changes.endings = self.changes.endings, []
        for name, ending in endings:
            report = partial(mail.report_late, run_id=self.row.id, name=name, ending=ending)
            self.engine.persist(report, self._reported, write=True)

    def _reported(self, result: object) -> None:
        if isinstance(result, BaseException):
            log.error("A late result of run %s could not be stored: %s", self.row.id, result, extra=self.labels())
        self.engine.hint()
