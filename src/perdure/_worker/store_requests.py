"""Work on the database that a worker must see through, whatever outages come."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from perdure._model.errors import DatabaseUnavailable
from perdure._store.database import Session
from perdure._worker.guard import Guard
from perdure._worker.host import Host
from perdure._worker.threads import Then

log = logging.getLogger("perdure.worker")

_TRIES_A_MINUTE = 30


class StoreRequests:
    def __init__(self, guard: Guard, host: Host, wake: Callable[[], None]) -> None:
        self._guard, self._host, self._wake = guard, host, wake
        self.payloads = guard.database.payloads
        self.pending = 0
        self._closed = False

    def submit(self, work: Callable[[Session], Any], then: Then, *, write: bool = False, settled: bool = False) -> None:
        """`work` must be safe to repeat. `then` gets its result, or an error that is not an outage.

        With `settled`, a read waits for the end of a recovery, as every write does.
        """
        guard = self._guard
        transact = guard.write if write else guard.read_settled if settled else guard.database.read
        pause = 0.025
        tries = 0

        def send() -> None:
            if not self._closed:
                self._host.store(lambda: transact(work), answered)

        def answered(result: Any) -> None:
            nonlocal pause, tries
            if self._closed:
                return
            if isinstance(result, DatabaseUnavailable):
                pause = min(pause * 2, 2)
                if (tries := tries + 1) % _TRIES_A_MINUTE == 0:
                    log.warning("A request has failed %d times, and will be repeated: %s", tries, result)
                self._host.loop.call_later(pause, send)
                return
            self.pending -= 1
            then(result)
            self._wake()

        self.pending += 1
        send()

    def close(self) -> None:
        self._closed = True
