import os
import random
import signal

import pytest

from perdure import Client, RunCancelled, Worker
from tests.control.flows import endless, errand, mid_backoff, mid_step
from tests.support.waiting import eventually

RUNS = 150


def test_every_cancel_of_many_looping_runs_ends_its_run_and_its_children(url, ledger):
    rng, runs = random.Random(1), []
    with Client(url) as client:
        with Worker([endless, errand], url=url), Worker([endless, errand], url=url):
            going = []
            while going or len(runs) < RUNS:
                if len(runs) < RUNS:
                    runs.append(client.start(endless(rng.random() < 0.5)))
                    going.append(runs[-1])
                if len(going) > 30 or len(runs) == RUNS:
                    going.pop(rng.randrange(len(going))).cancel()
            for run in runs:
                with pytest.raises(RunCancelled):
                    run.result(60)
            assert client.list(state=["queued", "running", "waiting", "stalled", "failed"]) == []
        assert len(client.list(workflow=endless, state="cancelled", limit=2 * RUNS)) == RUNS
        effects = {run.id: [] for run in runs}
        for line in ledger.lines():
            effects.get(line["run"], []).append(line["label"])
        for run in runs:
            done = effects[run.id]
            assert done == [] or done == ["began", *["lap"] * (len(done) - 2), "cleaned up"]
            assert sum(entry.kind == "step" and entry.state == "completed" for entry in run.history()) == len(done)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, None], ids=["SIGTERM", "SIGINT", "stop"])
def test_a_worker_that_is_stopped_in_a_step_and_a_backoff_hands_both_runs_over_cleanly(url, workers, ledger, how):
    def under_way():
        return ledger.lines(began=stepping.id) and backing_off.status().state == "waiting"

    with Client(url) as client:
        stepping, backing_off = client.start(mid_step()), client.start(mid_backoff())
        if how is None:
            with Worker([mid_step, mid_backoff], url=url) as worker:
                eventually(under_way)
                worker.stop()
        else:
            worker = workers.start("tests.control.flows", url)
            eventually(under_way)
            worker.signal(how)
            assert worker.wait(20) == 0
        assert (stepping.status().state, backing_off.status().state) == ("queued", "waiting")
        backing_off.send("enough")
        with Worker([mid_step, mid_backoff], url=url):
            assert stepping.result(10) == backing_off.result(10) == os.getpid()
        assert [attempt.end for entry in stepping.history() for attempt in entry.attempt_log] == ["ok", "ok"]
        assert [attempt.end for entry in backing_off.history() for attempt in entry.attempt_log] == ["error", "ok"]
