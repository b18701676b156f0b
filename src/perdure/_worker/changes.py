"""What a holder has changed since its last transition."""

from __future__ import annotations

from collections.abc import Callable

from perdure._model.records import Ending, Record, RunRow
from perdure._store.committing import Extras, Release, Transition


class Changes:
    size = 0  # of the values in the transition that was taken last
    extras: Extras | None = None
    release: Release | None = None
    context: str | None = None
    notes: str | None = None
    touches_run = False
    outstanding = False  # a transition is on its way, and the next must wait for it

    def __init__(self, run: RunRow) -> None:
        self._run, self._rev = run, run.epoch << 32
        self.records: dict[tuple[int, int], Record] = {}
        self.after: list[Callable[[float], None]] = []  # get the time until which the run is surely this worker's
        self.endings: list[tuple[str, Ending]] = []  # of writers; they must not be lost if the run is
        self._sent: tuple[list[Callable[[float], None]], int] = [], 0

    def take(self, losses: int) -> Transition | None:
        if self.outstanding or not (self.records or self.extras or self.release or self.touches_run):
            return None
        self._rev += 1
        id, epoch, rev = self._run.id, self._run.epoch, self._rev
        calls = [(id, epoch, rev, *record.row()) for record in self.records.values()]
        extras, release = self.extras, self.release
        self.size = len(release.outcome or "") if release else 0
        for record in self.records.values():
            self.size += len(record.input or "") + len(record.outcome or "")
        transition = Transition(
            self._run, rev, calls, losses, self.context, self.notes, extras, release, self.touches_run
        )
        self._sent, self.after, self.records = (self.after, len(self.endings)), [], {}
        self.extras = self.release = self.context = self.notes = None
        self.outstanding, self.touches_run = True, False
        return transition

    def applied(self) -> list[Callable[[float], None]]:
        """Returns what waited for that."""
        after, endings = self._sent
        self._sent, self.outstanding = ([], 0), False
        del self.endings[:endings]
        return after

    def discard(self) -> None:
        """Give up all that is not committed. Only `endings` is kept, to be reported as late results."""
        self.records, self.after, self._sent = {}, [], ([], 0)
        self.extras = self.release = self.context = self.notes = None
