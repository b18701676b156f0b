"""Interrupts a body that does not yield, since all the runs of a worker share its thread.

A *turn* lasts from one outcome until the body is idle again. Only turns are timed, so a replay of any length is safe.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

BUSY = 5.0
"""Seconds of processor time that a turn may take."""
BLOCKED = 30.0
"""Seconds that a turn may last while it uses little processor time, as in a loop around `time.sleep`."""

_LOOK = 0.1  # seconds between looks
_IDLE_LOOKS = 100  # after so many that find no turn, the thread ends
_WHOLE_PROCESS = time.CLOCK_PROCESS_CPUTIME_ID  # where one thread's time cannot be read
_SLOW_BY_RIGHT = ("importlib._bootstrap", "bdb", "pydevd", "_pydevd")  # an import, or a debugger's prompt
_HOLDS_LOCKS = ("logging", "threading")  # an error at the wrong line of these would leave a lock held


class Interrupted(BaseException):
    """Raised in a body that has used up its turn."""


class Turn:
    """Made on the thread that takes it. `expired` is called on another, with the line at which the body is."""

    __slots__ = ("_clock", "_cpu", "_expired", "_thread", "spent")

    def __init__(self, expired: Callable[[str], None]) -> None:
        self._expired = expired
        self._thread = threading.get_ident()
        self._clock = time.pthread_getcpuclockid(self._thread) if sys.platform == "linux" else _WHOLE_PROCESS
        self._cpu: float | None = None
        self.spent = 0.0  # of its allowance, which is 1

    def take(self, work: Callable[..., None], *arguments: object) -> None:
        """Call `work`, and return when it has returned or been interrupted."""
        try:
            try:
                _watchdog.turns[self._thread] = self
                if _watchdog.thread is None:
                    _watchdog.start()
                work(*arguments)
            finally:
                self._leave()
        except Interrupted:
            self._leave()  # it may have been raised in the first one

    def _leave(self) -> None:
        _watchdog.turns.pop(self._thread, None)
        if self.spent >= 1:
            with _watchdog.lock:
                _raise_in(self._thread, None)

    def look(self) -> None:
        """Charge the time since the last look, and interrupt the body if that was the last of it."""
        frames = self._frames()
        if not frames or any(_module(frame).startswith(_SLOW_BY_RIGHT) for frame in frames):
            return
        before = self._cpu
        try:
            self._cpu = time.clock_gettime(self._clock)
        except OSError:  # its thread has ended since
            return
        if before is not None:
            # Looks are counted, and not the clock: a pause of the whole process or a long collection costs only one.
            self.spent += max(min(self._cpu - before, 2 * _LOOK) / BUSY, _LOOK / BLOCKED)
        if self.spent >= 1:
            with _watchdog.lock:
                frames = self._frames()
                if frames and (self.spent >= 2 or not _module(frames[0]).startswith(_HOLDS_LOCKS)):
                    self._expired(_line(frames))
                    _raise_in(self._thread, Interrupted)

    def _frames(self) -> list[FrameType]:
        """Those of the body, from the inside out, or none if the turn is over."""
        frames: list[FrameType] = []
        frame = sys._current_frames().get(self._thread)
        while frame is not None and frame.f_code is not Turn.take.__code__:
            frames.append(frame)
            frame = frame.f_back
        return frames if _watchdog.turns.get(self._thread) is self else []


def made_progress() -> None:
    """Give the body on this thread a new allowance: its work is long, but has an end."""
    if (turn := _watchdog.turns.get(threading.get_ident())) is not None and turn.spent < 1:
        turn.spent = 0


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _line(frames: list[FrameType]) -> str:
    """The innermost that is neither Perdure's nor the standard library's."""
    for frame in frames:
        package = _module(frame).partition(".")[0]
        if package != "perdure" and package not in sys.stdlib_module_names:
            return f" at {frame.f_code.co_filename}:{frame.f_lineno}"
    return ""


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    """None takes back an error that has not been raised yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))


class _Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.turns: dict[int, Turn] = {}
        self.lock = threading.RLock()
        self.thread: threading.Thread | None = None

    def start(self) -> None:
        with self.lock:
            if self.thread is None:
                thread = threading.Thread(target=self._watch, name="perdure-watchdog", daemon=True)
                with suppress(RuntimeError):  # the system has no thread to spare, so the next turn tries again
                    thread.start()
                    self.thread = thread

    def _watch(self) -> None:
        idle = 0
        while True:
            time.sleep(_LOOK)
            idle = 0 if self._look() else idle + 1
            if idle >= _IDLE_LOOKS:
                with self.lock:
                    thread, self.thread = self.thread, None
                    if not self.turns:
                        return
                    self.thread = thread

    def _look(self) -> bool:
        turns = list(self.turns.values())
        for turn in turns:
            turn.look()
        return bool(turns)


_watchdog = _Watchdog()
os.register_at_fork(after_in_child=_watchdog.reset)
