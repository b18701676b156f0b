"""Changed code that ends, or is cancelled, before it has been through its history."""

import asyncio

import pytest

from perdure import RunCancelled, continue_as_new, receive, sleep, step, workflow
from perdure.testing import Simulator


def test_a_continue_as_new_added_to_a_loop_does_not_repeat_the_writes_after_it(post, effects):
    def version(sheds):
        @workflow
        async def flow(first: int) -> None:
            for month in range(first, 12):
                if sheds and month == first + 2:
                    await continue_as_new(flow(month))
                await post(f"bill {month}")
                await sleep(10)

        return flow

    old = version(False)
    with Simulator([old]) as sim:
        run = sim.start(old(0))
        sim.advance(45)
        sim.deploy([version(True)])
        sim.advance(100)

        assert effects == [f"bill {month}" for month in range(5)]
        assert run.status().reason == "diverged"


@step.idempotent
async def validate() -> None: ...


def refunding(post, *, validates=False, broken=False):
    @workflow
    async def flow() -> None:
        if broken:
            raise KeyError("setting")
        await post("charge")
        if validates:
            await validate()
        try:
            await receive("shipped")
        except asyncio.CancelledError:
            await sleep(60)
            await post("refund")
            raise

    return flow


def test_a_recorded_cancellation_is_not_replayed_into_an_inserted_step(post, effects):
    old = refunding(post)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.run_until_idle()
        run.cancel()
        sim.advance(1)
        sim.deploy([refunding(post, validates=True)])
        with pytest.raises(RunCancelled):
            run.result()

    assert effects == ["charge", "refund"]


def test_a_broken_deploy_does_not_end_a_cancelled_run_without_its_clean_up(post, effects):
    old = refunding(post)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.run_until_idle()
        sim.deploy([refunding(post, broken=True)])
        run.cancel()
        sim.run_until_idle()
        sim.deploy([old])
        if run.status().state == "stalled":
            run.retry()
        with pytest.raises(RunCancelled):
            run.result()

    assert effects == ["charge", "refund"]
