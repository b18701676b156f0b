"""One virtual loop for many processes, each of which can be paused and has a clock of its own."""

import asyncio
import heapq
import math
from contextvars import ContextVar

from perdure._model.times import SECOND
from perdure.testing._virtual import VirtualLoop

PROCESS = ContextVar("process", default=None)
"""Whose callback this is. Tasks and timers inherit it; None is the world outside the workers."""

_CALLBACKS = 100_000  # a large schedule takes a few thousand


class SharedLoop(VirtualLoop):
    def call_later(self, delay, callback, *args, context=None):
        process = PROCESS.get() if context is None else context.get(PROCESS)
        length = math.ceil(max(0, delay) * SECOND / (process.rate if process else 1))
        return self.call_at((self.elapsed + length) / SECOND, callback, *args, context=context)

    def release(self, handles):
        self._ready.extend(handles)

    def run_while(self, going):
        """Move the clock from timer to timer for as long as `going()`."""
        ready, timers = self._ready, self._scheduled
        asyncio._set_running_loop(self)
        try:
            for _ in range(_CALLBACKS):
                if self._failure is not None:
                    failure, self._failure = self._failure, None
                    raise failure
                if ready:
                    handle = ready.popleft()
                elif timers and going():
                    handle = heapq.heappop(timers)
                    if not handle.cancelled():
                        self.elapsed = max(self.elapsed, round(handle.when() * SECOND))
                else:
                    return
                if not handle.cancelled():
                    process = handle._context.get(PROCESS)
                    if process is not None and process.paused:
                        process.backlog.append(handle)
                    else:
                        handle._run()
            raise RuntimeError(f"still busy after {_CALLBACKS:,} callbacks")
        finally:
            asyncio._set_running_loop(None)
