import gc
import signal
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from perdure import Client, Worker, sleep, spawn, workflow
from perdure._replay.execution import Execution
from tests.children.flows import SIZE, bystander, children, fan_out, leaf, relay_team, runner
from tests.support.waiting import eventually
from tests.waits.helpers import read

SLEEPERS = 3000


@pytest.mark.parametrize("paged", [False, True], ids=["iterable", "pages"])
def test_a_fan_out_whose_worker_is_killed_while_spawning_has_each_child_once(url, workers, paged):
    with Client(url) as client:
        run = client.start(fan_out(paged))
        victim = workers.start("tests.children.flows", url, "--lease", 0.5, env={"DIE_AT": "1700"})
        assert victim.wait() == -signal.SIGKILL
        assert 0 < len(children(client, leaf)) <= 1700
        with Worker([fan_out, leaf], url=url, lease=1):
            assert run.result(90) == (SIZE, True)
        assert len(children(client, leaf)) == SIZE
        assert [entry.kind for entry in run.history()] == ["group", "join", "page", "page", "page"]


@pytest.mark.parametrize("grouped", [False, True], ids=["spawn", "spawn_each"])
def test_children_that_end_together_on_four_workers_resume_their_parent_once(url, ledger, grouped):
    with Client(url) as client, ExitStack() as stack:
        for lane in range(4):
            queues = ["default", f"lane{lane}"]
            stack.enter_context(Worker([relay_team, runner, bystander], url=url, queues=queues))
        runs = []
        for _ in range(2):
            runs += (batch := client.start_many(relay_team(grouped) for _ in range(20)))
            for run in batch:
                if not grouped:
                    eventually(lambda run=run: client.list(key=run.id))[0].cancel()
                run.result(30)
    assert Counter(line["resumed"] for line in ledger.lines() if "resumed" in line) == {run.id: 1 for run in runs}


@workflow
async def sleeper() -> None:
    await sleep(86400)


@workflow
async def parent_of_ten() -> int:
    return sum([await child for child in [await spawn(worker_leaf(n)) for n in range(10)]])


@workflow
async def worker_leaf(value: int) -> int:
    return await read(value)


def bodies_in_memory():
    gc.collect()
    return sum(type(each) is Execution for each in gc.get_objects())


def test_one_slot_serves_ten_families_and_sleepers_hold_no_thread_and_no_body(url):
    def serve_families():
        assert [run.result(60) for run in client.start_many(parent_of_ten() for _ in range(10))] == [45] * 10
        eventually(lambda: not client.list(state=["queued", "running"], limit=1), timeout=90)

    others = bodies_in_memory()
    with Client(url) as client, Worker([sleeper, parent_of_ten, worker_leaf], url=url, concurrency=1):
        serve_families()
        threads = threading.active_count()
        with Worker([sleeper], url=url):
            client.start_many(sleeper() for _ in range(SLEEPERS))
            serve_families()
            eventually(lambda: bodies_in_memory() <= others)
        serve_families()
        assert len(client.list(state="waiting", limit=2 * SLEEPERS)) == SLEEPERS
        eventually(lambda: threading.active_count() <= threads + 2)  # the store's pool grows on demand
