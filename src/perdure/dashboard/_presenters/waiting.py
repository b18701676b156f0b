"""Runs by the age of their wait."""

from __future__ import annotations

from typing import NamedTuple

from perdure._store import overview, reading
from perdure._store.database import Session
from perdure._store.overview import Brief
from perdure.dashboard._presenters.calls import Wait, understood

# No index orders runs by their wait, since every poll would have to write to it. But no wait is older than its run,
# so the oldest runs of each workflow are the ones to look at.
_RUNS = 100
_LEAST = 10  # of each workflow, so that one with many sleepers hides no other
_DEPTH = 50  # entries at the end of a history in which its waits are looked for


class Waiter(NamedTuple):
    run: Brief
    waits: list[Wait]
    since: int
    flag: str


class WaitingPage(NamedTuple):
    waiters: list[Waiter]
    held: list[Brief]
    workflows: list[str]
    more: dict[str, Brief]  # the last run shown of each workflow that has others


def present(session: Session, now: int, threshold: int, workflow: str | None, after: tuple[int, str]) -> WaitingPage:
    lanes = reading.lanes(session, ["waiting", "queued"])
    chosen = [lane for lane in lanes if workflow in (None, lane[1])]
    parked = [lane for lane in chosen if lane[0] == "waiting"]
    each = max(_LEAST, _RUNS // max(1, len(parked)))
    by_workflow: dict[str, list[Brief]] = {name: [] for _, name in parked}
    for run in overview.oldest(session, parked, each + 1, after):
        by_workflow[run.workflow].append(run)
    runs = [run for found in by_workflow.values() for run in found[:each]]
    calls = overview.open_calls(session, [run.id for run in runs], _DEPTH, 5, size=0)
    waiters = [
        _waiter(run, [call.wait for call in understood(calls[run.id], now) if not call.record.settled], now, threshold)
        for run in runs
    ]
    queued = overview.oldest(session, [lane for lane in chosen if lane[0] == "queued"], _LEAST)
    return WaitingPage(
        sorted(waiters, key=lambda waiter: (not waiter.flag, waiter.since)),
        [run for run in queued if run.detail],
        sorted({name for _, name in lanes}),
        {name: found[each - 1] for name, found in by_workflow.items() if len(found) > each},
    )


def _waiter(run: Brief, waits: list[Wait], now: int, threshold: int) -> Waiter:
    waits = waits or [Wait("", run.detail or "", run.changed_at, run.wake_at, False)]
    unplanned = [wait.since for wait in waits if not wait.planned]
    since = min(unplanned or [wait.since for wait in waits])
    overdue = run.wake_at is not None and now - run.wake_at > threshold
    return Waiter(run, waits, since, "overdue" if overdue else "long" if unplanned and now - since > threshold else "")
