"""What a holder has changed since its last transition."""

from __future__ import annotations

from collections.abc import Callable

from perdure._model.records import Ending, Record, RunRow
from perdure._store.committing import Extras, Release, Transition

_NOTHING: tuple[list[Callable[[float], None]], int] = [], 0


class Changes:
    __slots__ = (
        "_rev", "_run", "_sent", "after", "context", "endings", "extras", "notes", "outstanding", "records", "release",
        "size", "touches_run",
    )  # fmt: skip

    def __init__(self, run: RunRow) -> None:
        self._run, self._rev = run, run.epoch << 32
        self.records: dict[tuple[int, int], Record] = {}
        self.extras: Extras | None = None
        self.release: Release | None = None
        self.context: str | None = None
        self.notes: str | None = None
        self.touches_run = False
        self.after: list[Callable[[float], None]] = []  # get the time until which the run is surely this worker's
        self.endings: list[tuple[str, Ending]] = []  # of writers; they must not be lost if the run is
        self.outstanding = False  # a transition is on its way, and the next must wait for it
        self.size = 0  # of the values in that one
        self._sent = _NOTHING

    @property
    def any(self) -> bool:
        return bool(self.records or self.extras or self.release or self.touches_run)

    def take(self, losses: int) -> Transition | None:
        extras, release, run = self.extras, self.release, self._run
        if self.outstanding or not self.any:
            return None
        rev = self._rev = self._rev + 1
        fence, calls, size = (run.id, run.epoch, rev), [], len(release.outcome or "") if release else 0
        for record in self.records.values():
            calls.append(fence + record.row())
            size += len(record.input or "") + len(record.outcome or "")
        self.records.clear()
        only_calls = not (release or extras or self.touches_run)
        transition = Transition(run, rev, calls, losses, self.context, self.notes, extras, release, only_calls)
        self._sent, self.after, self.size = (self.after, len(self.endings)), [], size
        self.extras = self.release = self.context = self.notes = None
        self.outstanding, self.touches_run = True, False
        return transition

    def applied(self) -> list[Callable[[float], None]]:
        """Returns what waited for that."""
        after, endings = self._sent
        self._sent, self.outstanding = _NOTHING, False
        if endings:
            del self.endings[:endings]
        return after

    def discard(self) -> None:
        """Give up all that is not committed. Only `endings` is kept, to be reported as late results."""
        self.records, self.after, self._sent = {}, [], _NOTHING
        self.extras = self.release = self.context = self.notes = None
