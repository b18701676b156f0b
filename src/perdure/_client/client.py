"""The client. `AsyncClient` runs this same code on threads."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from datetime import datetime
from typing import Any, Self, TypeVar, get_args, overload

from perdure._client import tracing
from perdure._client.run import Run
from perdure._client.views import ScheduleStatus
from perdure._client.watcher import Outcome, Watcher
from perdure._model.calls import runtime
from perdure._model.errors import DatabaseUnavailable, KeyConflict, RunNotFound, UsageError
from perdure._model.limits import Key, checked_key, checked_name, checked_priority, is_count
from perdure._model.records import State
from perdure._model.refusals import not_while_checking
from perdure._model.schedules import Schedule
from perdure._model.times import Duration, instant, micros
from perdure._model.workflows import Workflow, WorkflowCall, taken
from perdure._store import borrowing, pruning, reading, scheduling, starting
from perdure._store.database import Database, Result, Session
from perdure._store.pruning import Pruned
from perdure._store.urls import open_database

R = TypeVar("R")
T = TypeVar("T")

_BATCH = 2000  # runs in one statement
_BATCH_BYTES = 32_000_000


class Client:
    """Starts, reads and steers runs. It may be shared by threads, and connects when it is first used or entered.

    `url` defaults to PERDURE_DATABASE_URL, and then to sqlite:///perdure.db.
    """

    def __init__(self, url: str | Database | None = None) -> None:
        self._db = url if isinstance(url, Database) else open_database(url)
        self._watcher = Watcher(self._db)

    def __enter__(self) -> Self:
        try:
            self._db.prepare()
        except DatabaseUnavailable:
            if self._db.dialect.store != "sqlite":  # whose lock the caller may hold, for a start with `connection`
                raise
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self._db.shown}>"

    def close(self) -> None:
        self._watcher.close()
        self._db.close()

    def start(
        self,
        call: WorkflowCall[R],
        *,
        key: Key | None = None,
        delay: Duration | None = None,
        queue: str = "default",
        priority: int = 0,
        connection: object = None,
    ) -> Run[R]:
        """Start a run, or get the one that has this `key`. A higher `priority` is claimed first.

        With `connection`, the run is a part of that connection's transaction, and exists once that commits.
        """
        call = taken(call, "start")
        return self._start([call], [None if key is None else checked_key(key)], delay, queue, priority, connection)[0]

    def start_many(
        self,
        calls: Iterable[WorkflowCall[R]],
        *,
        key: Callable[[WorkflowCall[R]], Key] | None = None,
        delay: Duration | None = None,
        queue: str = "default",
        priority: int = 0,
        connection: object = None,
    ) -> builtins.list[Run[R]]:
        """Start all of these runs or, on an error, none. `key` gets each call, which has `.args` and `.arguments`."""
        if isinstance(calls, WorkflowCall):
            raise UsageError(f"start_many takes several calls. For one, use start({taken(calls, 'start').name}(...)).")
        listed = [taken(call, "start_many") for call in calls]
        if key is not None and not callable(key):
            raise UsageError("The key of start_many is a function of the call, as in key=lambda call: call.args[0].id.")
        keys = [None if key is None else checked_key(key(call)) for call in listed]
        runs = self._start(listed, keys, delay, queue, priority, connection)
        for index, run in enumerate(runs):
            run._batch, run._index = runs, index
        return runs

    def _start(
        self,
        calls: builtins.list[WorkflowCall[R]],
        keys: builtins.list[str | None],
        delay: Duration | None,
        queue: str,
        priority: int,
        connection: object,
    ) -> builtins.list[Run[R]]:
        wait = 0 if delay is None else max(0, micros(delay, "delay", least=None))
        queue, priority, new_id = checked_name(queue, "A queue's name"), checked_priority(priority), self._db.ids.run
        notes = tracing.starting_notes()
        rows = [
            starting.NewRun(
                *new_id(), call.name, key, queue, priority, call.input, notes, delay=wait, gate=call.first_gate()
            )
            for call, key in zip(calls, keys, strict=True)
        ]

        def identify(found: builtins.list[Result]) -> builtins.list[Run[R]]:
            stored = {(workflow, key): (id, given) for each in found for workflow, key, id, given in each.rows}
            runs = []
            for call, row in zip(calls, rows, strict=True):
                id, given = stored.get((row.workflow, row.key), (row.id, row.input)) if stored else (row.id, row.input)
                if id != row.id and call.workflow.signature.changed(given, call.input, strictly=True):
                    raise KeyConflict(
                        f"Run {id} of {call.name} has the key {row.key!r:.200}, and other arguments. "
                        "Use another key for a new run, or client.get(workflow, key) for that one."
                    )
                runs.append(Run(self, id, call.workflow, row.key))
            return runs

        def insert(session: Session) -> builtins.list[Result]:
            found = []
            for batch in _batches(rows):
                starting.insert(session, batch)
                if keyed := [(row.workflow, row.key) for row in batch if row.key is not None]:
                    found.append(session.run("runs.by_keys", keys=keyed))
            if found and len(rows) > 1:
                identify(found)  # before the commit, so that a conflict undoes the rest
            return found

        return identify(self._write(insert, connection))

    @overload
    def get(self, workflow: Workflow[..., R], key: Key) -> Run[R]: ...
    @overload
    def get(self, workflow: str, key: Key) -> Run[Any]: ...
    def get(self, workflow: Workflow[..., Any] | str, key: Key) -> Run[Any]:
        """Given the workflow itself, and not its name, the run's result has its annotated type."""
        identity = _name(workflow), checked_key(key)
        found = self._read(lambda session: starting.by_keys(session, [identity]))
        if not found:
            raise RunNotFound(f"No run of {identity[0]} has the key {identity[1]!r:.200}.")
        return Run(self, found[identity][0], workflow, identity[1])

    def get_by_id(self, id: str) -> Run[Any]:
        id = checked_key(id, "A run's id").strip()
        for row in self._read(lambda session: reading.runs(session, [id])):
            return Run(self, row.id, row.workflow, row.key)
        raise RunNotFound(f"There is no run {id!r:.200}.")

    def list(
        self,
        *,
        workflow: Workflow[..., Any] | str | None = None,
        state: str | Iterable[str] | None = None,
        key: Key | None = None,
        since: datetime | None = None,
        before: datetime | Run[Any] | None = None,
        limit: int = 100,
    ) -> builtins.list[Run[Any]]:
        """The newest runs that match. For the next page, pass the last of these as `before`."""
        if not is_count(limit):
            raise UsageError(f"limit must be a positive integer, not {limit!r}.")
        wanted = reading.Filter(
            checked_states(state),
            None if workflow is None else _name(workflow),
            None if key is None else checked_key(key),
            0 if since is None else instant(since, "since"),
        )
        if isinstance(before, Run):
            wanted = wanted._replace(before=(instant(before.status().created_at, "before"), before.id))
        elif before is not None:
            wanted = wanted._replace(before=(instant(before, "before"), ""))
        rows = self._read(lambda session: reading.runs(session, reading.newest(session, wanted, limit)))
        return [Run(self, row.id, workflow or row.workflow, row.key) for row in rows]

    def prune(
        self,
        older_than: Duration | None = None,
        *,
        failed_older_than: Duration | None = None,
        ticks_older_than: Duration | None = None,
        dry_run: bool = False,
        progress: Callable[[Pruned], object] | None = None,
    ) -> Pruned:
        """Delete runs that ended longer ago than `older_than`, which frees their keys.

        Failed runs may have an age of their own, and so may the ticks of repeats that go on. A run that is open, or
        that an open run may still need, is never deleted.
        """
        failed = older_than if failed_older_than is None else failed_older_than
        if failed is None and ticks_older_than is None:
            raise UsageError("prune needs an age, as in prune(older_than=timedelta(days=30)).")
        ended, failed, ticks = (
            None if age is None else micros(age, "An age") for age in (older_than, failed, ticks_older_than)
        )
        return pruning.prune(self._db, (ended, failed, ticks), dry_run, progress or id)

    def schedules(self) -> builtins.list[ScheduleStatus]:
        """The schedules that workers have stored."""
        return [ScheduleStatus.of(row) for row in self._read(scheduling.listed)]

    def pause_schedule(self, schedule: Schedule | str) -> None:
        self._write(lambda session: scheduling.set_paused(session, _name(schedule), True))

    def resume_schedule(self, schedule: Schedule | str) -> None:
        """Go on with its next tick. The ticks of the pause are not caught up."""
        self._write(lambda session: scheduling.set_paused(session, _name(schedule), False))

    def trigger_schedule(self, schedule: Schedule | str) -> Run[Any]:
        """Start a run now, apart from its ticks."""
        ids = self._db.ids
        token = ids.token()
        run = self.get_by_id(self._write(lambda session: scheduling.trigger(session, ids, _name(schedule), token)))
        return Run(self, run.id, schedule.workflow, run.key) if isinstance(schedule, Schedule) else run

    def _read(self, work: Callable[[Session], T]) -> T:
        _refuse_in_body()
        return self._db.patiently(work)

    def _write(self, work: Callable[[Session], T], connection: object = None) -> T:
        _refuse_in_body()
        not_while_checking("A client")
        if connection is not None:
            return borrowing.write(self._db, connection, work)
        return self._db.patiently(work, write=True)

    def _watch(self, run_id: str, timeout: float | None) -> Future[Outcome | None]:
        _refuse_in_body()
        return self._watcher.watch(run_id, timeout)


def checked_states(state: str | Iterable[str] | None) -> list[str]:
    states = [] if state is None else [state] if isinstance(state, str) else list(dict.fromkeys(state))
    for each in states:
        if each not in get_args(State):
            raise UsageError(f"{each!r:.60} is not a state. Choose from {', '.join(get_args(State))}.")
    return states


def _name(named: Workflow[..., Any] | Schedule | str) -> str:
    return named.name if isinstance(named, Workflow | Schedule) else checked_name(named, "A name")


def _refuse_in_body() -> None:
    if runtime() is not None:
        raise UsageError("A body cannot use a client, since each replay would use it again. Use spawn, or a step.")


def _batches(rows: list[starting.NewRun]) -> Iterable[list[starting.NewRun]]:
    first = size = 0
    for index, row in enumerate(rows, 1):
        size += len(row.input)
        if index - first == _BATCH or size > _BATCH_BYTES or index == len(rows):
            yield rows[first:index]
            first, size = index, 0
