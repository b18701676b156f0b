"""A fork goes back as a new run, and leaves its original as it is."""

import asyncio

import pytest

from perdure import Client, Done, InvalidState, KeyConflict, RunFailed, RunStalled, Worker, sleep, spawn_each, workflow
from perdure._worker.calls import kinds
from perdure._worker.run.scheduler import PARK
from perdure.testing import Simulator
from tests.mending import flows
from tests.mending.flows import made, writes


def test_a_fork_keeps_the_writes_and_outlives_its_original(url):
    with Client(url) as client:
        with Worker(flows.ALL, url=url):
            original = client.start(flows.agent(), key="k", tags={"customer": "acme"})
            result = original.result(30)
        calls = original.history()
        with pytest.raises(KeyConflict):
            original.fork("llm#2", key="k")
        fork = original.fork("llm#2", key="k2", by="ada")
        assert original.history()[:-1] == calls
        assert original.history()[-1].details == {"by": "ada", "to": "llm#2", "fork": fork.id}
        original.delete()
        with Worker(flows.ALL, url=url):
            assert client.get(flows.agent, "k2").result(30) == result
        assert (len(writes()), fork.status().tags) == (3, {"customer": "acme"})
        assert [each.details["forked_from"] for each in fork.history() if each.kind == "rewind"] == [original.id]


def test_a_fork_goes_round_no_write_and_repeats_one_under_a_key_of_its_own(sim):
    original = sim.start(flows.agent())
    original.result()
    with pytest.raises(RunStalled, match="made pay, book, mail"):
        original.fork("llm#2", Done("other")).result()
    for _ in range(2):
        original.fork("pay", repeat="pay").result()
    assert len({each[2] for each in made if each[0] == "pay"}) == 3 == len(writes()) - 2


def test_ids_and_draws_are_the_originals_up_to_the_point(sim):
    original = sim.start(flows.draws())
    first = original.result()
    fork = original.fork("llm#2")
    second = fork.result()
    third = fork.fork("llm#3").result()
    assert first[:3] == second[:3] == third[:3]
    assert len({first[3], second[3], third[3]}) == 3 and second[4] == fork.id


def test_an_open_run_is_forked_only_alongside_and_each_gets_the_events(sim):
    original = sim.start(flows.approved())
    original.send("vote", 1)
    sim.run_until_idle()
    original.send("vote", 2)
    with pytest.raises(InvalidState, match="alongside=True"):
        original.fork("llm")
    fork = original.fork("llm", alongside=True)
    original.send("vote", 3)
    fork.send("vote", 4)
    assert (original.result(), fork.result()) == ([1, 2, 3], [1, 2, 4])


def test_a_fork_has_the_outcomes_of_children_that_have_been_deleted(sim):
    original = sim.start(flows.family())
    result = original.result()
    fork = original.fork("llm")
    assert original.delete() == 5
    assert (fork.result(), len(writes())) == (result, 4)


def test_a_fork_waits_for_its_originals_open_child(sim):
    original = sim.start(flows.waits_for_a_child())
    sim.run_until_idle()
    fork = original.fork("llm", alongside=True)
    for vote in range(3):
        sim.get(flows.approved, "child").send("vote", vote)
    assert original.result() == "[0, 1, 2]" == fork.result()


def test_a_fork_hears_of_a_child_that_its_original_was_cancelling(sim, monkeypatch):
    original = flows.cancel_by_force_while_it_cancels_its_child(sim, monkeypatch)
    fork = original.fork("child:approved")
    sim.advance(100)
    assert fork.status().state == "failed"
    with pytest.raises(RunFailed, match="The child approved .* was cancelled"):
        fork.result()


def test_a_fork_takes_over_no_open_read_of_its_originals_group(sim, monkeypatch):
    @workflow
    async def flow() -> list[str | None]:
        async def read(group):
            return [each.value async for each in group.results()]

        group = await spawn_each(map(flows.part, "ab"))
        await group.wait()
        return (await asyncio.gather(read(group), sleep(60)))[0]

    def never(call):
        while True:
            yield PARK

    sim.deploy([flow, flows.part])
    with monkeypatch.context() as patch:
        patch.setitem(kinds._KINDS, "page", never)
        original = sim.start(flow())
        sim.run_until_idle()
        sim.crash()
    with pytest.raises(InvalidState, match="has not had their outcomes"):
        original.fork("sleep:1m", alongside=True)
    assert original.result() == original.fork("sleep:1m").result() == ["receipt 1", "receipt 2"]


def test_a_fork_has_its_own_hold_on_blobs():
    with Simulator(flows.ALL, encryption_keys="A" * 43, blobs=True) as sim:
        original = sim.start(flows.approved())
        sim.fake(flows.llm, lambda prompt: "x" * 300_000)
        sim.run_until_idle()
        original.cancel(force=True)
        fork = original.fork("receive:vote")
        original.delete()
        sim.client.prune(older_than=0)
        assert len(fork.history()[0].result) == 300_000
