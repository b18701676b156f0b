"""One of every kind of write that a client or a worker makes, with what must come of it whatever stands in between."""

from collections import Counter

import pytest

from perdure import Done, RunCancelled, RunStalled
from tests.faults import flows
from tests.support import ledger
from tests.support.waiting import eventually

PATIENCE = 90


def reaches(run, state):
    __tracebackhide__ = True
    eventually(lambda: run.status().state == state, PATIENCE)


def calls(run):
    return [(entry.name, entry.state, entry.attempts) for entry in run.history()]


def take_tour(client, table):
    """Returns the history of each run, and how often each effect happened."""
    runs = {
        "paid": flows.paid_at_door("open"),
        "booking": flows.booking(table),
        "family": flows.family(),
        "generations": flows.generations(1),
        "ticking": flows.ticking(),
        "listener": flows.listener(),
        "troubled": flows.troubled(),
        "guardian": flows.guardian(),
        "forced": flows.listener(),
        "unlocked": flows.overtaken(),
    }
    ledger.add(open="open")
    runs = {key: client.start(call, key=key) for key, call in runs.items()}
    unkeyed = client.start_many(flows.payment(n) for n in range(3))

    assert runs["listener"].send("go", 1) and runs["listener"].send("go", 10, key="once")
    _steer(client, runs)
    results = {"paid": 1, "family": [7, 0, 1, 2], "generations": 0, "listener": 11, "troubled": 5}
    for key, expected in {**results, "booking": None, "ticking": None}.items():
        assert runs[key].result(PATIENCE) == expected
    assert [run.result(PATIENCE) for run in unkeyed] == [0, 1, 2]
    client.trigger_schedule("yearly").result(PATIENCE)

    seen = {key: calls(run) for key, run in runs.items() if key != "ticking"}
    seen["runs"] = Counter((run.workflow, run.status().state) for run in client.list())
    seen["effects"] = Counter((line["run"] in runs and line["run"], line["step"]) for line in _effects())
    seen["ticks"] = len(ledger.lines(tick="ticking"))
    client.prune(older_than=0)
    assert client.list() == []
    return seen


def _effects():
    return [line for line in ledger.lines() if "step" in line]


def _steer(client, runs):
    with pytest.raises(RunStalled, match="step_failed"):
        runs["troubled"].result(PATIENCE)
    runs["troubled"].retry()
    with pytest.raises(RunStalled, match="outcome_unknown"):
        runs["troubled"].result(PATIENCE)
    runs["troubled"].resolve("vanish", Done(5))

    eventually(lambda: any(run.key is None and run.history() for run in client.list(workflow="listener")), PATIENCE)
    for key in ("guardian", "forced"):
        eventually(runs[key].history, PATIENCE)
        runs[key].cancel(force=key == "forced")
        with pytest.raises(RunCancelled):
            runs[key].result(PATIENCE)

    eventually(lambda: ledger.lines(run="unlocked"), PATIENCE)
    runs["unlocked"].unlock()
    runs["unlocked"].result(PATIENCE)
    ledger.add(open="first")
    eventually(lambda: any(entry.kind == "late" for entry in runs["unlocked"].history()), PATIENCE)
