"""One call of the user's function, on a thread or as a task."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from perdure._model import failures
from perdure._model.errors import DatabaseUnavailable, StepAborted, UsageError
from perdure._model.records import End, Ending, Record
from perdure._model.steps import Step
from perdure._replay import ambient
from perdure._replay.ambient import Current
from perdure._store import mail

if TYPE_CHECKING:
    from perdure._worker.activity import Activity

log = logging.getLogger("perdure.worker")


class _RollBack(Exception):
    pass


class Flight:
    """It holds a slot from its creation, takes off once its start mark is committed, and lands exactly once."""

    __slots__ = (
        "_arguments", "_encode", "_engine", "_interrupted", "_invoke", "_is_async", "_started", "_task", "_timeout",
        "_timer", "_without_slot", "abandoned", "activity", "current", "ending", "escaped", "is_attempt",
        "latest_start", "launched_at", "record", "step", "timed_out", "value",
    )  # fmt: skip

    def __init__(
        self,
        activity: Activity,
        record: Record,
        step: Step[..., Any],
        current: Current,
        arguments: str,
        invoke: Callable[..., Any],
        is_async: bool,
        encode: Callable[[Any], str],
        timeout: float | None,
    ) -> None:
        self.activity, self.record, self.step, self.current = activity, record, step, current
        self._engine = activity.run.engine
        self._arguments, self._invoke, self._is_async = arguments, invoke, is_async
        self._encode, self._timeout = encode, timeout
        self.is_attempt = not current.reconciling
        self.ending: Ending | None = None
        self.value: Any = None  # what the function returned or raised
        self.launched_at: int | None = None
        self.latest_start = math.inf  # on the monotonic clock
        self.escaped = False  # a transactional step ended its transaction itself
        self.timed_out = self.abandoned = self._started = self._interrupted = self._without_slot = False
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._engine.flights[self] = None

    def launch(self, safe_until: float) -> None:
        """The start mark is committed, and the run is this worker's until `safe_until`."""
        engine = self._engine
        if self.ending is not None:
            return
        if engine.closing:
            self._land(self._ending("not_started"))
            return
        self.latest_start, self.launched_at = min(self.latest_start, safe_until), engine.clock.now()
        if self._timeout is not None:
            self._timer = engine.host.loop.call_later(self._timeout, self._time_out)
        if self.step.limits:
            self.activity.poke()
        context = engine.context.copy()
        if self._is_async:
            self._task = asyncio.Task(self._on_loop(None), loop=engine.host.loop, context=context)
        else:
            work = self._in_transaction if self.step.contract == "transactional" else self._on_thread
            engine.host.thread(partial(context.run, work), self._returned)

    def _returned(self, result: Any) -> None:
        if isinstance(result, Ending):
            self._land(result)
        elif isinstance(result, BaseException):
            self._land(self._failed(result))
        else:  # a coroutine, from a plain wrapper around an `async def`
            self._task = asyncio.Task(
                self._on_loop(result), loop=self._engine.host.loop, context=self._engine.context.copy()
            )

    def interrupt(self) -> None:
        """Ask it to stop. A task is cancelled; a thread can only look at `current()`."""
        self.current.stop_requested = self._interrupted = True
        if self.launched_at is None and self.ending is None:
            self._land(self._ending("not_started"))
        elif self._task is not None and self._started and not self._plays_thread():
            self._task.cancel()

    def _plays_thread(self) -> bool:
        """A simulation may put an async fake in place of a `def` step, which could not be cancelled."""
        return self.is_attempt and self._is_async and not self.step.is_async

    def kill(self) -> None:
        self._interrupted = True
        if self._task is not None and self._started:
            self._task.cancel()

    def abandon(self) -> None:
        """Stop waiting. Its end, whenever it comes, is a late result."""
        self.abandoned = True
        self.interrupt()
        if self.ending is None and not self._without_slot:
            slots = self._engine.slots
            self._without_slot = slots.abandon()
            if not self.step.is_async:
                full = "" if self._without_slot else " That is the bound, so this one keeps its slot."
                message = "The thread of %s goes on unheeded; this worker has %d such attempts.%s"
                log.warning(
                    message, self.record.name, slots.abandoned, full, extra=self.activity.run.labels(self.record)
                )

    def _time_out(self) -> None:
        self.timed_out = True
        self.activity.poke()

    def _may_start(self) -> bool:
        """Decided at the last moment, since the process may have been paused or the loop blocked."""
        self._started = not self._interrupted and self._engine.host.monotonic() < self.latest_start
        return self._started

    def _observed(self) -> ExitStack:
        with ExitStack() as stack:
            for observer in self._engine.observers:
                stack.enter_context(observer.attempting(self.current, self._arguments))
            return stack.pop_all()

    def _call(self, *leading: Any) -> Any:
        ambient.attempt.set(self.current)
        if not self._engine.observers:
            return self._invoke(*leading)
        with self._observed():
            return self._invoke(*leading)

    async def _on_loop(self, begun: Coroutine[Any, Any, Any] | None) -> None:
        if begun is None and not self._may_start():
            self._land(self._ending("not_started"))
            return
        ambient.attempt.set(self.current)
        try:
            if begun is not None:
                value = await begun
            elif self._engine.observers:
                with self._observed():
                    value = await self._invoke()
            else:
                value = await self._invoke()
        except GeneratorExit:
            raise
        except BaseException as error:
            stopped = self._interrupted and isinstance(error, asyncio.CancelledError)
            self._land(self._ending("cancelled") if stopped else self._failed(error))
        else:
            self._land(self._succeeded(value))

    def _on_thread(self) -> Any:
        if not self._may_start():
            return self._ending("not_started")
        value = self._call()
        return value if isinstance(value, CoroutineType) else self._succeeded(value)

    def _in_transaction(self) -> Ending:
        ending = None
        try:
            with self._engine.db.lend() as (connection, session):
                try:
                    # It is fenced by its checkpoint, so it needs no lease to start.
                    ending = (
                        self._ending("not_started") if self._interrupted else self._succeeded(self._call(connection))
                    )
                except Exception as error:
                    ending = self._failed(_explained(error))
                condition = session.condition()
                if condition == "broken":
                    ending = self._ending("lost")
                elif condition == "aborted" and ending.end == "ok":
                    fix = "Let it propagate, or put the statement in `with connection.transaction():`."
                    ending = self._failed(UsageError(f"{self.step.name} caught an error that aborted its work. {fix}"))
                elif condition == "ended":
                    self.escaped = True
                    fix = "Remove its COMMIT or ROLLBACK, see what it wrote, and resolve the call."
                    ending = self._ending("ok", None, f"{self.step.name} ended the transaction itself. {fix}")
                if ending.end != "ok" or ending.problem:
                    raise _RollBack
                saving, ending = ending, None
                if not mail.save_checkpoint(session, self.activity.run.row, self.record, saving):
                    ending = self._ending("not_started")
                    raise _RollBack
            return saving
        except Exception as error:
            # An outage is not the step's error. Whether the commit got through, its checkpoint will tell.
            return ending or (self._ending("lost") if isinstance(error, DatabaseUnavailable) else self._failed(error))

    def _ending(self, end: End, outcome: str | None = None, problem: str | None = None) -> Ending:
        current, now = self.current, self._engine.clock.now()
        return Ending(current.attempt, self.activity.run.row.epoch, now, end, outcome, current._writes, problem)

    def _succeeded(self, value: Any) -> Ending:
        self.value = value
        try:
            return self._ending("ok", self._encode(value))
        except Exception as error:
            problem = str(error) if isinstance(error, UsageError) else f"The result cannot be stored: {error!r:.200}"
            return self._ending("ok", None, failures.storable(problem))

    def _failed(self, error: BaseException) -> Ending:
        if not isinstance(error, Exception):
            cause, error = error, StepAborted(f"{self.step.name} raised {type(error).__name__}")
            error.__cause__ = cause
        self.value = error
        return self._ending(
            "no_effect" if isinstance(error, self.step.no_effect_on) else "error", failures.record(error)
        )

    def _land(self, ending: Ending) -> None:
        engine, self.ending = self._engine, ending
        del engine.flights[self], self._invoke
        self._task = None
        if self._timer is not None:
            self._timer.cancel()
        if self._without_slot:
            engine.slots.abandoned -= 1
        else:
            engine.slots.give_back()
        self.activity.run.landed(self)


def _explained(error: Exception) -> Exception:
    if getattr(error, "sqlite_errorname", None) != "SQLITE_AUTH":
        return error
    return UsageError(
        "A transactional step may not commit, roll back or attach: the engine commits its work with the checkpoint. "
        "Remove commit(), executescript() and `with connection:`."
    )
