"""Real processes, and SIGKILL in the middle of a step."""

import pytest

from perdure import Client, Done, RunStalled
from tests.support.waiting import eventually
from tests.worker.flows import checkout

LEASE = 2


def test_another_worker_takes_over_and_repeats_only_what_is_safe_to_repeat(url, workers, ledger):
    def effects(order):
        return [line["name"] for line in ledger.lines(order=order)]

    with Client(url) as client:
        runs = {each: client.start(checkout(each), key=each) for each in ("idempotent", "keyed", "at_most_once")}
        killed = workers.start("tests.worker.flows", url, "--lease", LEASE)
        eventually(lambda: len(ledger.lines(name="charge")) == 3)
        killed.kill()
        heir = workers.start("tests.worker.flows", url, "--lease", LEASE)

        for order in ("idempotent", "keyed"):
            assert runs[order].result(timeout=LEASE + 12) == "paid"
            assert effects(order) == ["reserve", "charge", "charge", "receipt"]
        first, second = ledger.lines(order="keyed", name="charge")
        assert (first.pop("pid"), second.pop("pid")) == (killed.pid, heir.pid)
        assert first == second

        doubted = runs["at_most_once"]
        with pytest.raises(RunStalled, match="outcome_unknown"):
            doubted.result(30)
        assert effects("at_most_once") == ["reserve", "charge"]
        doubted.resolve("at_most_once", Done("found"))
        assert doubted.result(30) == "found"
        assert effects("at_most_once") == ["reserve", "charge", "receipt"]
