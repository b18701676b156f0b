"""The bound on a worker's attempts."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perdure._worker.activity import Activity


class Slots:
    """First come, first served. A slot is taken before the start mark, so a crash never puts idle work in doubt."""

    def __init__(self, count: int) -> None:
        self.count, self.used = count, 0
        self.abandoned = 0  # attempts that go on without a slot, after the engine stopped waiting for them
        self._line: OrderedDict[Activity, None] = OrderedDict()
        self._granted: set[Activity] = set()

    @property
    def free(self) -> int:
        return self.count - self.used - len(self._line)

    def take(self, activity: Activity, *, or_queue: bool = True) -> bool:
        """If this fails, the activity is queued, and poked when it would succeed. Until then it may `leave`."""
        if activity in self._granted:
            self._granted.remove(activity)
            return True
        if self.used < self.count:
            self.used += 1
            return True
        if or_queue:
            self._line[activity] = None
        return False

    def leave(self, activity: Activity) -> None:
        self._line.pop(activity, None)
        if activity in self._granted:
            self._granted.remove(activity)
            self.give_back()

    def give_back(self) -> None:
        if self._line:
            activity, _ = self._line.popitem(last=False)
            self._granted.add(activity)
            activity.poke()
        else:
            self.used -= 1

    def abandon(self) -> bool:
        """Free the slot of an attempt that goes on. Past a bound it is refused, so that threads cannot pile up."""
        if self.abandoned >= max(self.count, 8):
            return False
        self.abandoned += 1
        self.give_back()
        return True
