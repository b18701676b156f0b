from contextlib import suppress

import pytest

from perdure import (
    ChildFailed,
    Fail,
    InvalidState,
    Pruned,
    RunNotFound,
    UsageError,
    continue_as_new,
    receive,
    repeat,
    sleep,
    spawn,
    spawn_each,
    workflow,
)
from perdure.testing import Simulator
from tests.children.flows import broken, child, child_states, children
from tests.waits.helpers import DAY, HOUR, attempted, entries, write


def one_of_each(sim):
    calls = [child(0), child(1, ending="fail"), child(2, ending="stall"), child(3, 999 * DAY), child(4, 999 * DAY)]
    runs = sim.start_many(calls)
    sim.start(child(5), queue="unserved")
    sim.run_until_idle()
    runs[4].cancel(force=True)


@pytest.mark.parametrize(
    ("ages", "gone"),
    [
        ({"older_than": 11 * DAY}, set()),
        ({"older_than": 0}, {"completed", "cancelled", "failed"}),
        ({"older_than": DAY, "failed_older_than": 30 * DAY}, {"completed", "cancelled"}),
        ({"failed_older_than": DAY}, {"failed"}),
        ({"ticks_older_than": 0}, set()),
    ],
)
def test_only_finished_runs_past_their_age_go_and_a_dry_run_only_counts_them(ages, gone):
    with Simulator([child]) as sim:
        one_of_each(sim)
        sim.advance(10 * DAY)
        every = {"completed", "failed", "stalled", "waiting", "cancelled", "queued"}
        assert sim.client.prune(**ages, dry_run=True) == Pruned(runs=len(gone))
        assert set(child_states(sim)) == every
        assert sim.client.prune(**ages) == Pruned(runs=len(gone))
        assert set(child_states(sim)) == every - gone


def test_age_counts_from_the_end_of_a_run():
    with Simulator([child]) as sim:
        run = sim.start(child(0, 10 * DAY))
        run.result()
        assert sim.client.prune(older_than=DAY).runs == 0
        sim.advance(DAY)
        assert sim.client.prune(older_than=DAY).runs == 1
        with pytest.raises(RunNotFound, match="pruned"):
            run.status()


@pytest.mark.parametrize(
    "ages", [{}, {"older_than": -1}, {"older_than": "30d"}, {"older_than": 0, "ticks_older_than": -1}]
)
def test_a_missing_or_bad_age_is_refused_and_deletes_nothing(ages):
    with Simulator([child]) as sim:
        sim.start(child(0)).result()
        with pytest.raises(UsageError, match="age"):
            sim.client.prune(**ages)
        assert child_states(sim) == ["completed"]


@pytest.mark.parametrize("pause", ["waiting", "stalled", "failed"])
def test_a_parent_that_may_go_on_still_reads_its_children(pause):
    @workflow(on_error="fail" if pause == "failed" else "stall")
    async def parent() -> list[int | None]:
        own, joined = await spawn(child(1)), await spawn(child(2), key="shared")
        group = await spawn_each([child(3), child(4)])
        await (receive("go") if pause == "waiting" else broken())
        return [await own, await joined, *[each.value async for each in group.results()]]

    with Simulator([parent, child]) as sim:
        sim.start(child(2), key="shared").result()
        run = sim.start(parent())
        sim.advance(DAY)
        assert run.status().state == pause
        assert sim.client.prune(older_than=0, failed_older_than=30 * DAY).runs == 0
        sim.fake(broken, lambda: None)
        run.send("go") if pause == "waiting" else run.retry()
        assert run.result() == [1, 2, 3, 4]
        assert sim.client.prune(older_than=0).runs == 5


def test_a_failed_parent_goes_with_its_children_as_the_dry_run_says():
    @workflow
    async def parent() -> None:
        await child(1)
        raise Fail("no")

    with Simulator([parent, child]) as sim:
        sim.start(parent())
        sim.advance(DAY)
        assert sim.client.prune(older_than=0, dry_run=True) == sim.client.prune(older_than=0) == Pruned(runs=2)


def test_children_that_outlive_a_pruned_parent_finish():
    @workflow
    async def parent() -> None:
        await spawn_each([child(1, HOUR), child(2, HOUR)], limit=1, detach=True)

    with Simulator([parent, child]) as sim:
        sim.start(parent()).result()
        assert sim.client.prune(older_than=0).runs == 1
        assert [run.result() for run in children(sim.client)] == [1, 2]


def test_the_finished_children_of_a_run_that_has_shed_them_can_go():
    @workflow
    async def parent(rounds: int) -> None:
        await child(rounds)
        await (continue_as_new(parent(rounds - 1)) if rounds else sleep(DAY))

    with Simulator([parent, child]) as sim:
        sim.start(parent(2))
        sim.advance(HOUR)
        assert sim.client.prune(older_than=0).runs == 2
        assert [run.result() for run in children(sim.client)] == [0]


def test_old_ticks_go_only_when_asked_and_the_repeat_goes_on_without_running_them_again():
    @workflow
    async def flow() -> None:
        await repeat(write(), every=DAY)

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(5.5 * DAY)
        assert sim.client.prune(older_than=0) == Pruned()
        assert sim.client.prune(ticks_older_than=2 * DAY, dry_run=True) == Pruned(ticks=3)
        assert sim.client.prune(ticks_older_than=2 * DAY) == Pruned(ticks=3)
        sim.advance(DAY)
        assert [entry.name for entry in entries(run, "tick")] == ["write@4", "write@5", "write@6"]
        assert attempted(sim) == [f"write@{n}" for n in range(1, 7)]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("parent", ["pruned", "continued"])
def test_a_failure_that_a_parent_was_given_stays_final_when_its_history_is_gone(parent, grouped):
    @workflow
    async def flow(first: bool) -> None:
        if not first:
            return
        await spawn(child(1, ending="fail"), detach=True, key="never awaited")
        with suppress(ChildFailed):
            await ((await spawn_each([child(0, ending="fail")])).wait() if grouped else child(0, ending="fail"))
        if parent == "continued":
            await continue_as_new(flow(False))

    with Simulator([flow, child]) as sim:
        sim.start(flow(True)).result()
        sim.advance(2 * DAY)
        if parent == "pruned":
            assert sim.client.prune(DAY, failed_older_than=90 * DAY).runs == 1
        failed = {run.key: run for run in sim.client.list(state="failed")}
        with pytest.raises(InvalidState, match="has been told that it failed"):
            failed[None].retry()
        failed["never awaited"].retry()
