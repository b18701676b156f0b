"""The messages of a held run, sorted for whoever is to act on them."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from pydantic_core import from_json

from perdure._model import decide
from perdure._model.records import Ending, Message, Record, Resolution

if TYPE_CHECKING:
    from perdure._worker.activity import Activity
    from perdure._worker.held import Held


class Mailbox:
    last = 0  # the id of the last message that was taken in
    cancel: Message | None = None
    accept_changes = False

    def __init__(self, count: int) -> None:
        self.count = count
        self.events: dict[str, deque[Message]] = {}
        self.receivers: dict[str, dict[Activity, None]] = {}
        self.joined: dict[int, Message] = {}

    def take_in(self, run: Held, messages: list[Message]) -> None:
        for message in messages:
            if message.id <= self.last:
                continue
            self.last = message.id
            if message.kind == "event":
                self.events.setdefault(message.name, deque()).append(message)
                for receiver in self.receivers.get(message.name, ()):
                    receiver.poke()
            elif message.kind == "joined":
                self.joined[int(message.name)] = message
                if activity := run.activities.get(int(message.name)):
                    activity.poke()
            elif message.kind == "cancel":
                self.cancel = message
                # A call whose error stalled the run is awaited again, so that the body can be interrupted there.
                self._renew(run, [record for record in run.records if record.state == "failed" and not record.in_doubt])
            else:
                run.extras().messages.append((message.id, self._apply(run, message)))

    def _apply(self, run: Held, message: Message) -> str | None:
        """Act on a message at once. Returns why it was rejected, if it was."""
        if message.kind == "wake":
            for wait in run.records:
                if wait.kind in ("wait_until", "repeat") and not wait.settled:
                    wait.forget("checked_at")
                    run.save(wait)
                    if activity := run.activities.get(wait.position):
                        activity.woken = True
                        activity.poke()
            return None
        if message.kind == "retry":
            self.accept_changes |= message.body == "true"
            for name in ("spent", "since", "retry_at"):
                run.notes.pop(name, None)  # type: ignore[misc]
            self._renew(run, run.records)
            return None
        record = next((each for each in reversed(run.records) if each.name == message.name), None)
        if record is None:
            return f"{message.name} is no longer in the history"
        problem = None
        if message.kind == "late":
            decide.learn(record, Ending(*from_json(message.body or "")))
        else:
            problem = decide.resolve(record, Resolution(*from_json(message.body or "")), run.now())
        run.revisit(record)
        return problem

    @staticmethod
    def _renew(run: Held, records: list[Record]) -> None:
        if run.execution is None:
            for record in records:
                if record.delivered is None and record.state in ("failed", "unknown", "unstorable"):
                    decide.renew(record, run.now())
                    run.save(record)
