"""Blocking code on a connection that belongs to an event loop."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from perdure._store.borrowing import Answer, kind_of, remote

T = TypeVar("T")


async def call(job: Callable[[object], T], connection: Any) -> T:
    """Call `job` with a form of `connection` that blocks."""
    kind = kind_of(connection)
    if kind == "async psycopg":
        return await _relay(job, connection)
    if kind == "async sqlalchemy":
        result: T = await connection.run_sync(job)
        return result
    # It may be bound to this thread, and it blocks the loop no more than the caller's own statements do.
    return job(connection)


async def _relay(job: Callable[[object], T], connection: Any) -> T:
    """`job` runs on a thread and this task runs its statements, so that none can outlive a cancelled caller."""
    loop, done = asyncio.get_running_loop(), Future[T]()
    requests: asyncio.Queue[tuple[str, Future[Answer]] | None] = asyncio.Queue()

    def ask(text: str) -> Answer:
        answer = Future[Answer]()
        loop.call_soon_threadsafe(requests.put_nowait, (text, answer))
        return answer.result()

    def work(blocking: object) -> None:
        try:
            done.set_result(job(blocking))
        except BaseException as error:
            done.set_exception(error)
        loop.call_soon_threadsafe(requests.put_nowait, None)

    # Not from a pool, whose threads could all be waiting for the lock of a transaction that needs one more.
    arguments = work, remote(connection, ask)
    threading.Thread(target=contextvars.copy_context().run, args=arguments, name="perdure-relay", daemon=True).start()
    cancelled: BaseException | None = None
    while True:
        try:
            request = await requests.get()
        except asyncio.CancelledError as error:
            cancelled = error
            continue
        if request is None:
            break
        text, answer = request
        try:
            if cancelled and not text.startswith(("rollback", "release")):
                raise cancelled
            answer.set_result(await _execute(connection, text))
        except BaseException as error:
            answer.set_exception(error)
    if cancelled:
        raise cancelled
    return done.result()


async def _execute(connection: Any, text: str) -> Answer:
    from psycopg.rows import tuple_row

    async with connection.cursor(row_factory=tuple_row) as cursor:
        await cursor.execute(text, prepare=False)
        return Answer(await cursor.fetchall() if cursor.description else [], cursor.rowcount)
