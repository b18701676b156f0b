import signal
import subprocess
import sys

import pytest

from perdure import Client, Pruned, RunNotFound, Worker, context, receive, spawn, spawn_each, workflow
from tests.children.flows import leaf
from tests.support.waiting import eventually
from tests.waits.helpers import entries, write

# Dies in its second batch, when the histories are deleted and the runs are not yet.
PRUNER = """
import os, signal, sys
from perdure import Client
from perdure._store import pruning

class Doomed:
    batches = 0
    def __init__(self, session): self.session = session
    def __getattr__(self, name): return getattr(self.session, name)
    def run(self, query, /, **parameters):
        Doomed.batches += query == "pruning.runs"
        if Doomed.batches == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return self.session.run(query, **parameters)

batch = pruning._batch
pruning._batch = lambda *arguments: batch(*arguments[:-1], Doomed(arguments[-1]))
Client(sys.argv[1]).prune(older_than=0)
"""


@workflow
async def order(value: int, wait: bool = False) -> int:
    context.set_once("first", value)
    return await write(value) + (await receive("extra", int) if wait else 0)


def test_a_killed_pruner_leaves_whole_runs_and_a_pruned_key_starts_afresh(url):
    with Client(url) as client:
        old = client.start(order(1, wait=True), key="reused")
        old.send("extra", 10, key="hook")
        old.send("extra", 20)
        with Worker([order], url=url):
            old.result(30)
            for run in client.start_many(order(n) for n in range(700)):
                run.result(30)

        assert subprocess.run([sys.executable, "-c", PRUNER, url]).returncode == -signal.SIGKILL
        left = client.list(limit=1000)
        assert 0 < len(left) < 700
        assert all(len(run.history()) == 1 for run in left)
        with pytest.raises(RunNotFound):
            client.get(order, "reused")

        new = client.start(order(2, wait=True), key="reused")
        assert (new.id != old.id, new.history(), new.status().context) == (True, [], {})
        assert new.send("extra", 100, key="hook")
        assert client.prune(older_than=0) == Pruned(runs=len(left))
        with Worker([order], url=url):
            assert (new.result(30), new.status().context, entries(new, "event")) == (102, {"first": 2}, [])


@workflow
async def parent() -> int:
    first = await spawn(leaf(100))
    group = await spawn_each(leaf(n) for n in range(10))
    await group.wait()
    await receive("go")
    return await first + sum([each.value async for each in group.results(page_size=2)])


def test_live_parents_read_their_children_while_a_pruner_runs(url):
    def pruned_until(state):
        assert client.prune(older_than=0).runs == 0
        return all(state in (run.status().detail or "") for run in runs)

    with Client(url) as client, Worker([parent, leaf], url=url):
        runs = client.start_many(parent() for _ in range(10))
        eventually(lambda: pruned_until("receive:go"))
        for run in runs:
            run.send("go")
            assert run.result(30) == 145
            assert client.prune(older_than=0) == Pruned(runs=12)
