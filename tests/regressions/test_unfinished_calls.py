"""A call that other code left unfinished must not misplace a cancellation, or stop the clock."""

import asyncio

import pytest

from perdure import RunCancelled, RunStalled, now, patched, receive, sleep, step, workflow
from perdure.testing import Simulator


@step.idempotent
async def look_up() -> None:
    await asyncio.sleep(10)


@step.idempotent
async def audit() -> None:
    await asyncio.sleep(10)


@pytest.fixture
def effects():
    return []


@pytest.fixture
def version(effects):
    @step.at_most_once
    async def post(what: str) -> None:
        effects.append(what)

    def version(first, *waits):
        @workflow
        async def flow() -> None:
            if first:
                await first()
            await post("charge")
            try:
                for wait in waits:
                    await wait()
            except asyncio.CancelledError:
                await sleep(5)
                await post("refund")
                raise

        return flow

    return version


def shipped():
    return receive("shipped")


@pytest.mark.parametrize("cancel_first", [False, True])
def test_a_step_that_was_left_unfinished_and_comes_back_does_not_take_the_cancellation(version, effects, cancel_first):
    old = version(look_up, shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([version(None, shipped)])
        sim.advance(1)
        if cancel_first:
            run.cancel()
            sim.advance(1)
        sim.deploy([old])
        if not cancel_first:
            run.cancel()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_a_sleep_that_takes_the_name_of_a_later_one_does_not_cost_the_clean_up(version, effects):
    old = version(lambda: sleep(1), lambda: sleep(60))
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(10)
        sim.deploy([version(lambda: sleep(60), lambda: sleep(60))])
        run.cancel()
        with pytest.raises(RunStalled, match="cannot clean up"):
            run.result()
        sim.deploy([old])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_an_added_step_that_met_the_cancellation_meets_it_again(version, effects):
    old = version(None, look_up, shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([version(None, audit, shipped)])
        sim.advance(1)
        sim.deploy([version(None, look_up, audit, shipped)])
        sim.advance(12)
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_a_sleep_that_was_left_unfinished_and_comes_back_does_not_take_a_stored_cancellation(effects):
    def version(first):
        @workflow
        async def flow() -> None:
            await sleep(first)
            try:
                await shipped()
            except asyncio.CancelledError:
                await sleep(5)
                effects.append("cleaned up")
                raise

        return flow

    old, new = version(60), version(1)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([new])
        run.wake()
        sim.advance(2)
        run.cancel()
        sim.advance(1)
        sim.deploy([old])
        with pytest.raises(RunStalled, match="is being cancelled"):
            run.result()
        sim.deploy([new])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["cleaned up"]


def test_a_sleep_that_was_rolled_back_stops_neither_the_clock_nor_a_later_patch():
    def version(seconds):
        @workflow
        async def flow() -> tuple[bool, float]:
            await sleep(seconds)
            began, new = now(), patched("new")
            await audit()
            return new, (now() - began).total_seconds()

        return flow

    old = version(100)
    with Simulator([old]) as sim:
        run = sim.start(old())
        for code in (version(200), old):
            sim.advance(1)
            sim.deploy([code])
            run.wake()
        assert run.result() == (True, pytest.approx(10))
