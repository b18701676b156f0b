"""The event loop of one run: it runs callbacks in order, and does nothing else."""

from __future__ import annotations

import asyncio
import functools
import gc
import sys
import threading
import traceback
import weakref
from asyncio import _enter_task, _get_running_loop, _leave_task, _set_running_loop
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, NoReturn

from perdure._model.errors import UsageError
from perdure._replay.tasks import Future, Shell, Task

if TYPE_CHECKING:
    from perdure._replay.execution import Execution

_SPIN = 2_000_000  # callbacks without one durable call: seconds of work, and far more than a full history needs
_unraisable = threading.RLock()


class _Soon(list[Any]):
    """A callback, its arguments and its context: a handle, at a fraction of the cost of asyncio's."""

    cancel = list.clear


def _leave_generator(generator: object) -> None:
    """An abandoned async generator is not closed: its `finally` would run at a moment that no replay repeats."""


@contextmanager
def running_bodies() -> Iterator[None]:
    """Whoever advances many runs in a row may enter this once for them all."""
    hooks, outer = sys.get_asyncgen_hooks(), _get_running_loop()
    sys.set_asyncgen_hooks(None, _leave_generator)
    # From Python 3.14 on, a thread has one current task, whatever its loop.
    if task := asyncio.current_task(outer) if outer else None:
        _leave_task(task.get_loop(), task)
    try:
        yield
    finally:
        if task:
            _enter_task(task.get_loop(), task)
        sys.set_asyncgen_hooks(*hooks)


def _no_io(*args: object, **kwargs: object) -> NoReturn:
    raise UsageError(
        "A workflow's body tried to use the network, a subprocess or a thread. A body is replayed, so it only decides. "
        "Move the I/O into a step, such as @step.idempotent, and await that."
    )


def _refuse_blocking_io(event: str, arguments: object) -> None:
    """A blocking client, such as `requests`, never asks the loop, and would repeat its request on every replay."""
    if event in ("socket.connect", "socket.sendto") and isinstance(_get_running_loop(), RunLoop):
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        if not any(caller.startswith(("logging", "importlib._bootstrap")) for caller in callers):
            _no_io()


@functools.cache
def _guard_sockets() -> None:
    sys.addaudithook(_refuse_blocking_io)


class RunLoop(asyncio.AbstractEventLoop):
    def __init__(self, runtime: Execution) -> None:
        _guard_sockets()
        self.runtime = runtime
        self.halted = False
        self.put_off = 0  # cancellations that a writer or a child has put off
        self._ready: deque[_Soon] = deque()
        self._tasks: list[Task] = []
        self._timers: dict[int, asyncio.Future[Any]] = {}
        self._numbers = 0

    def next_number(self) -> int:
        self._numbers += 1
        return self._numbers

    def run_until_idle(self, first: Callable[[Any], object] | None, argument: object = None) -> bool:
        """Run `first(argument)`, then all that is ready. False if the body spins."""
        if sys.get_asyncgen_hooks().finalizer is not _leave_generator:
            with running_bodies():
                return self.run_until_idle(first, argument)
        outer = _get_running_loop()
        _set_running_loop(self)
        try:
            if first is not None:
                first(argument)
            ready = self._ready
            for _ in range(_SPIN):
                if not ready or self.halted:
                    return True
                if soon := ready.popleft():
                    callback, args, context = soon
                    try:
                        context.run(callback, *args)
                    except (SystemExit, KeyboardInterrupt):
                        pass  # the task that raised it holds it, and the body sees it there
                    except BaseException as error:
                        self.runtime.unheeded("A callback of the body raised", error)
            return False
        finally:
            _set_running_loop(outer)

    def close(self) -> None:
        """Unwind the body here and now, where nothing that it does counts.

        Left to the garbage collector, its `finally` blocks would run on whichever loop is current then.
        """
        self.halted = True
        if tasks := [task for task in self._tasks if not task.done()]:
            self.run_until_idle(self._unwind, tasks)
        self._ready.clear()
        self._tasks.clear()
        self._timers.clear()

    def _unwind(self, tasks: list[Task]) -> None:
        with _unraisable:
            hook, thread = sys.unraisablehook, threading.get_ident()
            # Python reports each coroutine that awaits in a `finally` while it is being closed.
            sys.unraisablehook = lambda report: None if threading.get_ident() == thread else hook(report)
            try:
                frames: list[weakref.ref[Any]] = []
                for task in tasks:
                    coro: Any = task.get_coro()
                    frames += map(weakref.ref, task.frames())
                    _enter_task(self, task)
                    with suppress(BaseException):
                        coro.close()
                    _leave_task(self, task)
                    task.unhook()
                if any(getattr(frame(), "cr_frame", None) for frame in frames):
                    gc.collect()  # one refused to close, and a cycle keeps it
            finally:
                sys.unraisablehook = hook

    def start_task(self, coro: Any, name: str | None = None, context: Context | None = None) -> asyncio.Task[Any]:
        task = Task(coro, self, name, context)
        self._tasks.append(task)
        return task

    def create_task(self, coro: Any, *, name: str | None = None, context: Context | None = None, **_: Any) -> Any:
        if not asyncio.iscoroutine(coro):
            raise TypeError(f"a coroutine was expected, got {coro!r}")
        if self.halted:
            coro.close()
            return self.create_future()
        return self.start_task(Shell(coro), name, context)

    def create_future(self) -> asyncio.Future[Any]:
        future = Future(loop=self)
        future.number = self.next_number()
        return future

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        soon = _Soon((callback, args, copy_context() if context is None else context))
        self._ready.append(soon)
        return soon

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(self.time() + delay, callback, args, self, context)
        timer = self._timers[id(handle)] = self.runtime.timer(delay)

        def fire(_: object) -> None:
            if not timer.cancelled() and self._timers.pop(id(handle), None) is not None:
                handle._run()

        timer.add_done_callback(fire)
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> asyncio.TimerHandle:  # type: ignore[override]
        return self.call_later(when - self.time(), callback, *args, context=context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if timer := self._timers.pop(id(handle), None):
            timer.cancel()

    def time(self) -> float:
        return self.runtime.elapsed()

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self.halted:
            self.runtime.unheeded(context["message"], context.get("exception"))


# What is left of the loop's interface reaches outside the run.
for _name, _member in vars(asyncio.AbstractEventLoop).items():
    if callable(_member) and not _name.startswith("_") and _name not in vars(RunLoop):
        setattr(RunLoop, _name, _no_io)
