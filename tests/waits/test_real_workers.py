import random
from collections import Counter

import pytest

from perdure import Client, NotDone, Worker, receive, workflow
from tests.support.waiting import eventually
from tests.waits.handover import RETRIES, WAITS, go_on, napper, waiter
from tests.waits.helpers import read


@pytest.mark.parametrize("moment", ["before", "after"])
def test_no_wait_or_retry_is_claimed_before_it_is_let_go_and_a_kill_there_loses_no_wake_up(
    url, workers, ledger, moment
):
    with Client(url) as client:
        runs = {(kind, delay): client.start(waiter(kind, delay)) for kind in WAITS | RETRIES for delay in (0, 0.3)}
        runs["event", 0].send("go")
        victim = workers.start("tests.waits.handover", url, "--lease", 1, env={"FREEZE": moment})
        eventually(lambda: {line.get("frozen") for line in ledger.lines()} >= {run.id for run in runs.values()})
        runs["event", 0.3].send("go")
        with Worker([waiter, napper], url=url, lease=1):
            if moment == "before":
                held = [(run.status().state, run.status().worker) for run in runs.values()]
                client.start(napper(0.4)).result(30)  # the rival has been claiming for longer than every delay
                assert [(run.status().state, run.status().worker) for run in runs.values()] == held
                assert {state for state, _ in held} == {"running"}
                assert not [line for line in ledger.lines() if "continued" in line]
            victim.kill()
            for case, run in runs.items():
                # A start mark that the dead worker left behind puts the write in doubt, though it never began.
                if eventually(lambda run=run: run.status().state in ("completed", "stalled") and run.status()).reason:
                    assert (moment, run.status().reason, ledger.lines(continued=run.id)) == (
                        "after",
                        "outcome_unknown",
                        [],
                    ), case
                    run.resolve("go_on", NotDone())
                run.result(30)
        assert {case: len(ledger.lines(continued=run.id)) for case, run in runs.items()} == dict.fromkeys(runs, 1)


def test_rival_workers_continue_each_wait_and_retry_once(url, ledger):
    kinds = [kind for kind in WAITS | RETRIES if kind not in ("event", "reconcile")]
    with Client(url) as client, Worker([waiter, napper], url=url), Worker([waiter, napper], url=url):
        runs = client.start_many(waiter(kind, delay) for kind in kinds for delay in (0, 0.001, 0.025, 0.04) * 2)
        for run in runs:
            run.result(60)
    assert Counter(line["continued"] for line in ledger.lines() if "continued" in line) == {run.id: 1 for run in runs}


@workflow
async def listener() -> int:
    await read()
    value = await receive("go", int)
    await go_on()
    return value


def test_events_sent_around_the_moment_of_parking_wake_each_run_once(url, ledger):
    rng, runs = random.Random(1), []

    def start_and_send(count):
        for run in client.start_many(listener() for _ in range(count)):
            run.send("go", len(runs))
            runs.append(run)

    with Client(url) as client:
        start_and_send(100)
        with Worker([listener], url=url), Worker([listener], url=url):
            while len(runs) < 400:
                start_and_send(rng.choice([1, 4, 20]))
            assert [run.result(60) for run in runs] == list(range(len(runs)))
    assert Counter(line["continued"] for line in ledger.lines()) == {run.id: 1 for run in runs}
