"""An edit just where a run is parked, or where it was cancelled, must not move its clock or cost it its clean-up."""

import asyncio
from datetime import timedelta

import pytest

from perdure import RetryPolicy, RunCancelled, RunStalled, now, patched, receive, sleep, sleep_until, step, workflow
from perdure.testing import Simulator

DAY = timedelta(days=1)


@step.idempotent
async def audit() -> None: ...


@step.idempotent(retry=RetryPolicy(max_attempts=1))
async def broken() -> None:
    raise OSError


def test_an_added_step_moves_neither_the_clock_nor_a_patch(post, effects):
    def version(new):
        @workflow
        async def flow() -> float:
            await post("charge")
            began = now()
            if new:
                await audit()
                await audit()
                if patched("sms"):
                    await post("sms")
            await sleep_until(now() + 30 * DAY)
            return (now() - began) / DAY

        return flow

    old = version(False)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(29 * DAY)
        sim.deploy([version(True)])
        assert run.result() == pytest.approx(30)
    assert effects == ["charge"]


def test_the_clock_goes_on_after_a_sleep_was_replaced():
    def version(days):
        @workflow
        async def flow() -> float:
            began = now()
            await sleep(days * DAY)
            await slow()
            return (now() - began) / DAY

        return flow

    @step.idempotent
    async def slow() -> None:
        await asyncio.sleep(DAY.total_seconds())

    old = version(2)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(DAY)
        sim.deploy([version(0)])
        assert run.result() == pytest.approx(3, abs=0.01)


def parked(post, added):
    @workflow
    async def flow() -> None:
        await post("charge")
        if added:
            await added()
        try:
            await receive("shipped")
        except asyncio.CancelledError:
            await post("refund")
            raise

    return flow


@pytest.mark.parametrize("added", [audit, broken])
def test_an_added_step_does_not_take_the_cancellation_of_the_wait_behind_it(post, effects, added):
    old = parked(post, None)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(DAY)
        sim.deploy([parked(post, added)])
        if added is broken:
            run.wake()
            sim.advance(1)
        run.cancel()
        if added is broken:
            with pytest.raises(RunStalled, match="cannot clean up"):
                run.result()
            sim.deploy([old])
            run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def cleaning_up(post, wait):
    @workflow
    async def flow() -> str:
        await post("charge")
        try:
            await wait()
        except asyncio.CancelledError:
            await post("recall")
            await sleep(3600)
            await post("refund")
            await sleep(7200)
            raise
        return "kept"

    return flow


@pytest.mark.parametrize(
    ("wait", "cure"),
    [
        (lambda: sleep(14 * DAY), "roll back"),
        (lambda: sleep(14 * DAY), "accept"),
        (lambda: receive("approved"), "accept"),
        (audit, "roll back"),
        (lambda: asyncio.sleep(0), "roll back"),
    ],
)
def test_a_cancellation_that_was_delivered_is_not_undone_by_changing_the_wait_that_it_met(post, effects, wait, cure):
    old = cleaning_up(post, lambda: sleep(7 * DAY))
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(10)
        run.cancel()
        sim.advance(10)
        sim.deploy([cleaning_up(post, wait)])
        with pytest.raises(RunStalled, match="is being cancelled"):
            run.result()
        if cure == "roll back":
            sim.deploy([old])
        run.retry(accept_changes=cure == "accept")
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "recall", "refund"]
