"""The messages of a held run, sorted for whoever is to act on them."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from pydantic_core import from_json

from perdure._model import decide
from perdure._model.records import Ending, Message, Resolution

if TYPE_CHECKING:
    from perdure._worker.activity import Activity
    from perdure._worker.held import Held


class Mailbox:
    last = 0  # the id of the last message that was taken in
    cancel: Message | None = None

    def __init__(self, count: int) -> None:
        self.count = count
        self.events: dict[str, deque[Message]] = {}
        self.receivers: dict[str, dict[Activity, None]] = {}
        self.joined: dict[int, Message] = {}

    def poke_first(self, name: str) -> None:
        """Only the receiver that has waited longest looks at the events of a name."""
        for receiver in self.receivers.get(name, ()):
            receiver.poke()
            return

    def take_in(self, run: Held, messages: list[Message]) -> None:
        for message in messages:
            if message.id <= self.last:
                continue
            self.last = message.id
            if message.kind == "event":
                self.events.setdefault(message.name, deque()).append(message)
                self.poke_first(message.name)
            elif message.kind == "joined":
                self.joined[int(message.name)] = message
                if activity := run.activities.get(int(message.name)):
                    activity.poke()
            elif message.kind == "cancel":
                self.cancel = message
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
            if message.body == "true" and run.execution is None:
                run.notes["accepting"] = True
            for name in ("spent", "since", "retry_at"):
                run.notes.pop(name, None)  # type: ignore[misc]
            if run.execution is None:
                _renew(run)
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


def _renew(run: Held) -> None:
    seen = {record.position for record in run.records if record.delivered is not None}
    for record in run.records:
        position = record.notes["owner"] if record.kind == "tick" else record.position
        if position not in seen and record.state in ("failed", "unknown", "unstorable"):
            decide.renew(record, run.now())
            run.save(record)
