"""Group commit: whatever has changed is written as soon as the previous transaction ends, with no timer."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING

from perdure._model.errors import DatabaseError, DatabaseUnavailable
from perdure._store import committing
from perdure._store.committing import Receipt, Transition

if TYPE_CHECKING:
    from perdure._worker.engine import Engine
    from perdure._worker.held import Held

log = logging.getLogger("perdure.worker")

_BYTES = 32_000_000  # of values in one transaction, past which the rest waits for the next


Member = tuple["Held", Transition]


class Committer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.changed: dict[Held, None] = {}
        self._again: list[Member] = []
        self.writing = False
        self._failures = self._locked = 0

    def flush(self) -> None:
        engine = self._engine
        if self.writing or not (self.changed or self._again) or not engine.lease.holds():
            return
        batch, self._again, room = self._again, [], _BYTES
        changed, self.changed = self.changed, {}
        for run in changed:
            if room < 0:
                self.changed[run] = None
            elif transition := run.take_transition():
                batch.append((run, transition))
                room -= run.changes.size
        if batch:
            self.writing = True
            # If this commit succeeds, the runs are this worker's at least until the lease as it stands now ends.
            then = partial(self._written, batch, engine.lease.valid_until)
            engine.host.store(partial(committing.commit, engine.db, [transition for _, transition in batch]), then)

    def _written(self, batch: list[Member], safe_until: float, receipts: list[Receipt] | Exception) -> None:
        engine = self._engine
        if engine.dead:
            return
        if isinstance(receipts, DatabaseUnavailable):
            if not self._failures:
                log.warning("Could not commit, and will try again: %s", receipts)
            self._failures += 1
            engine.host.loop.call_later(_pause(self._failures, 1), self._resume, batch, True)
            return
        if isinstance(receipts, BaseException):
            log.error("Could not commit.", exc_info=receipts)
            receipts = [DatabaseError(repr(receipts))] * len(batch)
        self.writing, self._failures, locked = False, 0, []
        for member, receipt in zip(batch, receipts, strict=True):
            run, transition = member
            if receipt == "busy" and not run.disowned:
                locked.append(member)
            else:
                run.committed(transition, receipt, safe_until)
        self._locked = self._locked + 1 if locked else 0
        if locked:
            engine.host.loop.call_later(_pause(self._locked, 0.1), self._resume, locked, False)
        engine.stir()

    def _resume(self, members: list[Member], after_outage: bool) -> None:
        self._again += members
        if after_outage:
            self.writing = False
        self._engine.stir()


def _pause(tries: int, longest: float) -> float:
    return min(0.002 * 2.0 ** min(tries, 20), longest)
