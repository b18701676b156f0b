"""Ids of runs, and tokens that make a write safe to repeat."""

import itertools
import random
import time
from collections.abc import Callable


class Ids:
    def __init__(self, clock: Callable[[], int] | None = None, rng: random.Random | None = None) -> None:
        self._clock = clock or (lambda: time.time_ns() // 1000)
        self._bits = (rng or random.SystemRandom()).getrandbits
        self._count = itertools.count()

    def run(self) -> tuple[str, str]:
        """An id and a secret seed. Ids grow with time, which keeps the indexes compact and a batch in its order."""
        bits = f"{self._bits(168):042x}"
        return f"{self._clock() // 1000:011x}{next(self._count) & 0xFFFFF:05x}{bits[:10]}", bits[10:]

    def token(self) -> str:
        return f"{self._bits(64):016x}"
