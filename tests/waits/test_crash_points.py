"""Long-lived runs, with the worker lost before and after each of their attempts and commits."""

import asyncio

import pytest

from perdure import RunCancelled, continue_as_new, receive, repeat, schedule, spawn, spawn_each, workflow
from perdure.testing import explore_crashes
from tests.children.flows import child, child_states, children, leaf
from tests.waits.helpers import DAY, HOUR, attempts, entries, times, write


def test_each_event_is_consumed_once_across_rounds():
    @workflow
    async def flow(seen: list[int]) -> list[int]:
        seen = [*seen, await write(await receive("item", int))]
        return seen if len(seen) == 3 else await continue_as_new(flow(seen))

    def scenario(sim):
        run = sim.start(flow([]))
        run.send("item", 1)
        run.send("item", 2)
        sim.advance(HOUR)
        run.send("item", 3)
        assert run.result() == [1, 2, 3]
        assert [each.detail["value"] for each in attempts(sim)] == [1, 2, 3]

    explore_crashes([flow], scenario)


def test_a_repeat_that_is_behind_skips_once_and_runs_each_other_tick_once():
    @workflow
    async def flow() -> None:
        await repeat(write(), every=DAY, expires_after=DAY)

    def scenario(sim):
        run = sim.start(flow())
        sim.advance(1)
        sim.skip(5.5 * DAY)
        sim.advance(DAY)
        assert [entry.details["count"] for entry in entries(run, "skipped")] == [4]
        assert [each.name for each in attempts(sim)] == ["write@5", "write@6"]

    explore_crashes([flow], scenario)


def test_a_cancel_reaches_each_child_and_each_cleans_up_once():
    @workflow
    async def flow() -> None:
        await spawn(child(0, DAY), key="keyed")
        group = await spawn_each([child(1, DAY), child(2, DAY)], limit=1)
        await asyncio.gather(group.wait(), child(3, DAY))
        await receive("never")

    def scenario(sim):
        run = sim.start(flow())
        sim.advance(HOUR)
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result(timeout=HOUR)
        sim.advance(HOUR)
        assert (child_states(sim), len(times(sim, "undo"))) == (["cancelled"] * 4, 3)

    explore_crashes([flow, child], scenario)


def test_each_tick_of_a_schedule_gets_one_run():
    def scenario(sim):
        sim.advance(2.5 * HOUR)
        assert [run.result() for run in children(sim.client, leaf)] == [1, 1]

    explore_crashes([leaf], scenario, schedules=[schedule(leaf(1), cron="0 * * * *")])
