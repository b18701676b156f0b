"""Replay a database's open runs against the code in hand. No step is run, and nothing is written."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from perdure._model import failures
from perdure._model.records import Record, RunRow
from perdure._model.workflows import Workflow, by_name
from perdure._replay.execution import Execution, Raised
from perdure._replay.verdict import judge
from perdure._store import reading
from perdure._store.claiming import histories
from perdure._store.database import Session
from perdure._store.urls import open_database

_PAGE = 100  # runs whose histories are in memory at once

_Known = Mapping[str, Workflow[..., Any]]


class Stall(NamedTuple):
    id: str
    workflow: str
    key: str | None
    reason: str
    detail: str

    def __str__(self) -> str:
        key = "" if self.key is None else f" (key {self.key})"
        return f"Run {self.id} of {self.workflow}{key} would stall ({self.reason}): {self.detail}"


class Rehearsal(NamedTuple):
    replayed: int
    stalls: list[Stall]
    unknown: dict[str, int]  # open runs of other workflows, by name


def rehearse(workflows: Iterable[Workflow[..., Any]], url: str | None) -> Rehearsal:
    """Not to be called from an asyncio task, in which a run's own loop cannot be driven."""
    known = by_name(workflows)
    replayed, stalls, unknown = 0, [], Counter[str]()
    with closing(open_database(url, create=False)) as database:
        wanted = reading.Filter(states=("queued", "running", "waiting"))
        while page := database.patiently(partial(_page, wanted=wanted, known=known)):
            for run, records, now in page:
                if run.workflow not in known:
                    unknown[run.workflow] += 1
                    continue
                replayed += 1
                if stall := _replay(known, run, records, now):
                    stalls.append(stall)
            wanted = wanted._replace(before=(run.created_at, run.id))
    return Rehearsal(replayed, stalls, dict(sorted(unknown.items())))


def _page(session: Session, wanted: reading.Filter, known: _Known) -> list[tuple[RunRow, list[Record], int]]:
    """In one transaction, so that each row and its history agree while workers go on."""
    runs = reading.runs(session, reading.newest(session, wanted, _PAGE))
    found = histories(session, [run.id for run in runs if run.workflow in known])
    now = reading.now(session)
    return [(run, [Record.from_row(row) for row in found.get(run.id, ())], now) for run in runs]


def _replay(known: _Known, run: RunRow, records: list[Record], now: int) -> Stall | None:
    notes = run.read_notes()
    was_parked = run.state == "waiting" and "retry_at" not in notes  # so the old code got this far with no error
    with closing(Execution(known, run, notes, records, lambda record: None)) as execution:
        execution.start(now)
        if (ending := execution.ending) is None:
            return None
        verdict = judge(execution, now, random.Random(0), cancel_waiting=False)
    if verdict.state == "stalled":
        return Stall(run.id, run.workflow, run.key, verdict.reason or "", verdict.detail or "")
    if was_parked and isinstance(ending, Raised) and verdict.state != "cancelled":
        detail = f"The body now raises {failures.describe(failures.record(ending.error))}"
        return Stall(run.id, run.workflow, run.key, "error", detail)
    return None
