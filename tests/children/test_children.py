import asyncio

import pytest

from perdure import (
    ChildFailed,
    Done,
    Fail,
    InvalidState,
    KeyConflict,
    RunCancelled,
    RunFailed,
    now,
    sleep,
    spawn,
    workflow,
)
from perdure.testing import Simulator
from tests.children.flows import broken, child, child_states, children
from tests.waits.helpers import DAY, HOUR, attempts, elapsed, note, notes, times, write


@workflow
async def parent(takes: float = 0, ending: str = "return") -> int:
    return await child(7, takes, ending)


def test_a_parent_waits_with_no_worker_and_no_timer_and_gets_the_result():
    with Simulator([parent, child]) as sim:
        run = sim.start(parent(DAY))
        sim.advance(HOUR)
        sim.crash()
        assert (run.status().state, run.status().wake_at) == ("waiting", None)
        assert (run.result(), elapsed(sim.now)) == (7, DAY)
        assert [each.status().parent_id for each in children(sim.client)] == [run.id]


def test_spawned_children_run_side_by_side_and_can_be_awaited_late_or_twice():
    @workflow
    async def flow() -> list[float]:
        first, second = await spawn(child(1, 60)), await spawn(child(2, HOUR))
        return [await second, await first, await first, *await asyncio.gather(second, second), elapsed(now())]

    with Simulator([flow, child]) as sim:
        assert sim.start(flow()).result() == [2, 1, 1, 2, 2, HOUR]


def test_a_failed_child_raises_child_failed_with_its_error_on_every_pass():
    @workflow
    async def flow() -> tuple[str, str]:
        with pytest.raises(ChildFailed) as caught:
            await child(7, ending="fail")
        await sleep(HOUR)
        assert isinstance(caught.value.__cause__, Fail)
        return caught.value.run_id, str(caught.value.__cause__)

    with Simulator([flow, child]) as sim:
        assert sim.start(flow()).result() == (children(sim.client)[0].id, "child 7 gives up")


@pytest.mark.parametrize("force", [False, True])
def test_a_child_that_is_cancelled_from_outside_fails_its_parents_await(force):
    with Simulator([parent, child]) as sim:
        run = sim.start(parent(DAY))
        sim.run_until_idle()
        children(sim.client)[0].cancel(force=force)
        with pytest.raises(RunFailed, match="cancelled") as caught:
            run.result(timeout=5)
        assert caught.value.__cause__.state == "cancelled"


def test_a_stalled_child_keeps_its_parent_waiting_visibly():
    with Simulator([parent, child]) as sim:
        run = sim.start(parent(ending="stall"))
        sim.advance(DAY)
        (stalled,) = children(sim.client)
        assert (run.status().state, run.status().stalled_children) == ("waiting", (stalled.id,))
        sim.fake(broken, lambda: None)
        stalled.retry()
        assert run.result() == 7


def test_a_failed_child_can_be_retried_only_until_its_parent_is_told():
    @workflow
    async def flow() -> None:
        spawned = await spawn(child(7, ending="fail"))
        await sleep(HOUR)
        await spawned

    with Simulator([flow, child]) as sim:
        sim.start(flow())
        sim.run_until_idle()
        (failed,) = children(sim.client)
        failed.retry()
        sim.advance(HOUR)
        with pytest.raises(InvalidState, match="told"):
            failed.retry()


def test_a_child_goes_to_the_queue_that_is_named_or_else_its_parents():
    @workflow
    async def flow() -> None:
        await spawn(child(1))
        await spawn(child(2), queue="slow")

    with Simulator([flow, child], queues=["fast"]) as sim:
        sim.start(flow(), queue="fast")
        assert child_states(sim) == ["completed", "queued"]
        assert [each.status().queue for each in children(sim.client)] == ["fast", "slow"]


@workflow
async def sharer(value: int) -> int:
    try:
        return await (await spawn(child(value, HOUR), key="shared"))
    except KeyConflict:
        return -1


def test_parents_that_name_one_key_share_the_child_unless_their_arguments_differ():
    with Simulator([sharer, child]) as sim:
        runs = sim.start_many([sharer(1), sharer(1), sharer(2)])
        assert [run.result() for run in runs] == [1, 1, -1]
        assert sim.start(sharer(1)).result(timeout=0) == 1
        assert len(children(sim.client)) == 1


def test_a_cancel_spares_a_run_that_the_parent_only_joined_by_key():
    with Simulator([sharer, child]) as sim:
        shared, run = sim.start(child(1, HOUR), key="shared"), sim.start(sharer(1))
        sim.run_until_idle()
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result(timeout=0)
        assert shared.result() == 1


@pytest.mark.parametrize("force", [False, True])
def test_a_cancel_reaches_all_descendants_but_the_detached(force):
    @workflow
    async def flow() -> None:
        await spawn(child(1, DAY))
        detached = await spawn(child(2, DAY), detach=True)
        await asyncio.gather(parent(DAY), detached)

    with Simulator([flow, parent, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        run.cancel(force=force)
        sim.advance(5)
        assert child_states(sim) == ["cancelled", "waiting", "cancelled"]
        assert (run.status().state, times(sim, "undo")) == ("cancelled", [5, 5])


def test_a_cancelled_parent_cleans_up_after_its_child_has_and_may_start_children_to_do_so():
    @workflow
    async def flow() -> None:
        try:
            await child(1, DAY)
        finally:
            note(elapsed(now()))
            note(await child(2, HOUR))

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()
        assert (notes(run), child_states(sim)) == ([5, 2], ["cancelled", "completed"])


def test_a_timeout_cancels_only_the_child_that_it_is_around():
    @workflow
    async def flow() -> int:
        other = await spawn(child(1, HOUR))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child(2, DAY), 60)
        note(elapsed(now()))
        return await other

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        assert (run.result(), notes(run), child_states(sim)) == (1, [65], ["completed", "cancelled"])


def test_a_cancelled_parent_waits_for_a_child_with_an_unknown_outcome():
    @workflow
    async def writer() -> int:
        return await write(7, takes=10)

    @workflow
    async def flow() -> None:
        note(await writer())
        await sleep(DAY)

    with Simulator([flow, writer]) as sim:
        run = sim.start(flow())
        sim.advance(1)
        run.cancel()
        sim.advance(1)
        sim.crash()
        sim.advance(HOUR)
        (stalled,) = children(sim.client, writer)
        assert (run.status().state, run.status().stalled_children) == ("waiting", (stalled.id,))
        stalled.resolve("write", Done(7))
        with pytest.raises(RunCancelled):
            run.result()
        assert notes(run) == [7]


def test_a_cancel_reaches_a_grandchild_whose_parent_has_completed():
    @workflow
    async def launcher() -> None:
        await spawn(child(1, DAY))

    @workflow
    async def flow() -> None:
        await launcher()
        await sleep(DAY)

    with Simulator([flow, launcher, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        run.cancel()
        sim.advance(5)
        assert child_states(sim) == ["cancelled"]


def test_a_retry_of_a_parent_finds_the_child_that_it_had_started():
    @workflow
    async def flow() -> int:
        return (await asyncio.gather(child(7, HOUR), broken()))[0]

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.advance(DAY)
        assert run.status().state == "stalled"
        sim.fake(broken, lambda: None)
        run.retry()
        assert (run.result(), len(attempts(sim, "read"))) == (7, 1)


def test_a_retry_of_a_parent_whose_task_group_failed_starts_the_cancelled_child_no_second_time():
    @workflow
    async def flow() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(child(7, HOUR))
            await sleep(1)
            await broken()

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.advance(DAY)
        sim.fake(broken, lambda: None)
        run.retry()
        with pytest.raises(RunFailed, match="cancelled"):
            run.result()
        assert child_states(sim) == ["cancelled"]
