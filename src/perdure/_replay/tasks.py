"""The tasks of a body: asyncio's own, except that they hash in order and that cancelling one never hides a write."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Coroutine, Iterator
from contextvars import Context
from typing import Any


class Ordered:
    """Hashes by creation order, so that the sets of `asyncio.wait` iterate alike on every pass."""

    __slots__ = ()
    number: int

    def __hash__(self) -> int:
        return self.number


class Future(Ordered, asyncio.Future[Any]):
    pass


class Task(Ordered, asyncio.Task[Any]):
    _fut_waiter: Any

    def __init__(self, coro: Any, loop: Any, name: str | None, context: Context | None) -> None:
        self.number = loop.next_number()
        super().__init__(coro, loop=loop, name=name or f"Task-{self.number}", context=context)
        asyncio._unregister_task(self)  # the tasks of all runs would collide in asyncio's one set

    def frames(self) -> Iterator[Any]:
        """The coroutines in which it is suspended, from the outside in."""
        coro = self.get_coro()
        link: Any = getattr(coro, "inner", coro)
        while hasattr(link, "cr_await"):
            yield link
            link = link.cr_await

    def unhook(self) -> None:
        """Break its cycle with what it awaits, so that a parked run's memory is freed at once."""
        if self._fut_waiter is not None:
            for callback, _ in self._fut_waiter._callbacks or ():
                self._fut_waiter.remove_done_callback(callback)

    def cancel(self, msg: Any = None) -> bool:
        """If a writer puts the cancellation off, its outcome comes through and the next await is cancelled."""
        loop: Any = self.get_loop()
        waiter, inner, before = self._fut_waiter, self._behind_wait_for(), loop.put_off
        if inner is not None:
            waiter.cancel = lambda msg=None: not waiter.done() and inner.cancel(msg)
        accepted = super().cancel(msg)
        requests = self.cancelling()

        def again(_: object = None) -> None:
            if not self.done() and self.cancelling() >= requests:
                self.uncancel()
                self.cancel(msg)

        def after_inner(ended: Any) -> None:
            if ended.cancelled() or self._fut_waiter is None:
                again()
            else:
                self._fut_waiter.add_done_callback(again)

        def after_waiter(ended: Any) -> None:
            if not (ended.cancelled() or isinstance(ended.exception(), asyncio.CancelledError)):
                again()

        if inner is not None:
            inner.add_done_callback(after_inner)
        elif loop.put_off != before:
            waiter.add_done_callback(after_waiter)
        if hasattr(waiter, "_cancel_requested") and not waiter.done():
            waiter._cancel_requested &= loop.put_off == before  # or `gather` would throw its outcomes away
            _wait_for_all(waiter)
        return accepted

    def _behind_wait_for(self) -> Any:
        """What it awaits through the `wait_for` of Python 3.11, which drops that outcome when it is cancelled."""
        if sys.version_info < (3, 12):
            for link in self.frames():
                if link.cr_code is asyncio.wait_for.__code__ and link.cr_await is not None:
                    inner = link.cr_frame.f_locals["fut"]
                    if asyncio.isfuture(inner) and not inner.done():
                        return inner
        return None


def _wait_for_all(gathering: Any) -> None:
    """A cancelled `gather` would wake its task with its first child, while the others may still be writing."""
    held, children = gathering._callbacks or [], [child for child in gathering._children if not child.done()]
    left = len(children)

    def ended(_: object) -> None:
        nonlocal left
        if not (left := left - 1):
            for callback, context in held:
                gathering.add_done_callback(callback, context=context)

    if children:
        for callback, _ in held:
            gathering.remove_done_callback(callback)
        for child in children:
            child.add_done_callback(ended)


class Shell(Coroutine[Any, Any, Any]):
    """Lets go of a coroutine on closing, which a task never does."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def send(self, value: None, /) -> Any:
        return self.inner.send(value)

    def throw(self, error: Any, *rest: Any) -> Any:
        return self.inner.throw(error)

    def close(self) -> None:
        inner, self.inner = self.inner, None
        inner.close()

    def __await__(self) -> Any:
        return self.inner.__await__()
