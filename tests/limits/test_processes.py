"""Four worker processes, a kill, and every kind of limit, counted outside the engine."""

import time
from itertools import accumulate

from perdure import Client
from tests.limits.flows import metered_steps, narrow_steps, one_a_customer, three_at_once
from tests.support.waiting import eventually

LIMITS = {"workflow": 3, "step": 2, "ann": 1, "bob": 1}


def peak(lines, killed, killed_at):
    """The most that were under way at once. Those of the killed worker count until its death."""
    edges = [(line["at"], 1 if line["edge"] == "start" else -1) for line in lines]
    unended = sum(1 if line["edge"] == "start" else -1 for line in lines if line["pid"] == killed)
    return max(accumulate(change for _, change in sorted([*edges, (killed_at, -unended)])))


def test_no_limit_is_exceeded_and_a_dead_workers_share_comes_back(url, workers, ledger):
    def start_worker():
        return workers.start("tests.limits.flows", url, "--lease", 1.5)

    def load(runs):
        calls = [flow() for _ in range(runs) for flow in (three_at_once, narrow_steps, metered_steps)]
        return client.start_many([*calls, *(one_a_customer(name) for _ in range(runs) for name in ("ann", "bob"))])

    with Client(url) as client:
        victim = start_worker()
        ledger.add(hold=victim.pid)
        runs = load(4)
        # It is alone, and so takes the whole of each limit and keeps it.
        eventually(lambda: all(len(ledger.lines(group=group)) >= limit for group, limit in LIMITS.items()))
        others = [start_worker() for _ in range(3)]
        eventually(lambda: all(worker.log() for worker in others))
        runs += load(12)
        eventually(lambda: len(ledger.lines(group="rate", edge="start")) > 15)
        victim.kill()
        killed_at = time.time()
        start_worker()
        for run in runs:
            run.result(60)

    assert {group: peak(ledger.lines(group=group), victim.pid, killed_at) for group in LIMITS} == LIMITS
    # Not only before the kill: the limits were reached again after it.
    after = {group: [line for line in ledger.lines(group=group) if line["pid"] != victim.pid] for group in LIMITS}
    assert {group: peak(lines, None, 0) for group, lines in after.items()} == LIMITS
    starts = sorted(line["at"] for line in ledger.lines(group="rate", edge="start"))
    assert len(starts) >= 32
    assert min(later - first for first, later in zip(starts, starts[5:], strict=False)) >= 0.25
    assert len({line["pid"] for line in ledger.lines(edge="end")}) > 1
