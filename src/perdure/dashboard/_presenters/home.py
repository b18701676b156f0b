"""The overview: what needs a person, and then how everything is doing."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, get_args

from perdure._client.views import failure
from perdure._model.records import State
from perdure._store import leases, overview, reading
from perdure._store.database import Session
from perdure._store.overview import Brief, Count
from perdure.dashboard._presenters.charts import Throughput, throughput
from perdure.dashboard._presenters.run import serves
from perdure.dashboard._words import REASONS, reason

STATES: tuple[str, ...] = get_args(State)
TROUBLED = 100  # the newest stalled and failed runs, whose errors are ranked


class Stall(NamedTuple):
    reason: str
    runs: Count
    workflows: list[str]


class Unserved(NamedTuple):
    workflow: str
    queue: str | None  # None if no live worker knows the workflow at all
    runs: Count


class TopError(NamedTuple):
    type: str
    message: str
    runs: int
    latest: Brief


class HomePage(NamedTuple):
    stalls: list[Stall]
    unserved: list[Unserved]
    states: dict[str, Count]
    workflows: dict[str, dict[str, Count]]
    served_by: dict[str, int]
    chart: Throughput
    errors: list[TopError]
    workers: list[leases.WorkerRow]


def present(session: Session, now: int) -> HomePage:
    workers, workflows = leases.live(session), defaultdict[str, dict[str, Count]](dict)
    for (state, workflow), count in overview.counts(session).items():
        workflows[workflow][state] = count
    names = sorted({*workflows, *(name for worker in workers for name in worker.info["workflows"])})
    table = {name: {state: workflows[name].get(state, Count()) for state in STATES} for name in names}
    served_by = {name: sum(serves(worker, name) for worker in workers) for name in names}
    unserved = [
        Unserved(name, None, count)
        for name, row in table.items()
        if not served_by[name] and (count := row["queued"] + row["running"] + row["waiting"])
    ] + [
        Unserved(name, queue, count)
        for (queue, name), count in overview.ready_counts(session).items()
        if served_by[name] and not any(serves(worker, name, queue) for worker in workers)
    ]
    states = {state: sum((row[state] for row in table.values()), Count()) for state in STATES}
    return HomePage(
        _stalls(session), unserved, states, table, served_by, throughput(session, now), _top_errors(session), workers
    )


def _stalls(session: Session) -> list[Stall]:
    grouped: dict[str, dict[str, Count]] = {word: {} for word in REASONS}
    for (word, workflow), count in overview.stall_counts(session).items():
        grouped.setdefault(word, {})[workflow] = count
    return [Stall(word, sum(counts.values(), Count()), list(counts)) for word, counts in grouped.items() if counts]


def _top_errors(session: Session) -> list[TopError]:
    runs = overview.newest(session, reading.Filter(["stalled", "failed"]), TROUBLED)
    stored, grouped = overview.errors(session, [run.id for run in runs]), defaultdict(list)
    for run in runs:
        error = failure(stored[run.id])
        kind, message = (error.type, error.message) if error else (reason(run.reason).title, run.detail or "")
        grouped[run.workflow, kind].append((message[:200], run))
    ranked = [TopError(kind, each[0][0], len(each), each[0][1]) for (_, kind), each in grouped.items()]
    return sorted(ranked, key=lambda error: -error.runs)[:5]
