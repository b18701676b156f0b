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
def version(post):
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
        with pytest.raises(RunStalled, match="does not get to post"):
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


def test_a_wait_that_met_the_cancellation_is_not_opened_again(version, effects):
    @step.idempotent
    async def check() -> None: ...

    old, long = version(None, check, shipped), version(None, check, audit, shipped)
    with Simulator([long]) as sim:
        run = sim.start(long())
        sim.advance(1)
        for code in (version(None, shipped), long):  # the wait gets its entry ahead of both steps
            sim.deploy([code])
            run.wake()
            sim.advance(45)
        run.cancel()
        sim.advance(1)
        sim.deploy([old])
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_a_new_sleep_ahead_of_an_open_child_does_not_take_the_cancellation(version, effects):
    @workflow
    async def deliver() -> None:
        await shipped()

    old = version(lambda: sleep(30), lambda: sleep(40), deliver)
    with Simulator([old, deliver]) as sim:
        run = sim.start(old())
        sim.advance(100)
        sim.deploy([version(lambda: sleep(40), lambda: sleep(20), deliver), deliver])
        run.cancel()
        with pytest.raises(RunStalled, match="does not get to child:deliver"):
            run.result()
        sim.deploy([old, deliver])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_a_step_that_was_added_before_a_gather_can_be_rolled_back(version, effects):
    def both():
        return asyncio.gather(look_up(), sleep(25))

    old = version(None, both, shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        for code in (version(None, audit, both, shipped), old):
            sim.advance(45)
            sim.deploy([code])
            run.wake()
        run.send("shipped")
        assert run.result() is None
        assert "audit" in [each.name for each in run.history()]
    assert effects == ["charge"]


@pytest.mark.parametrize("cancel", [False, True])
def test_a_removed_writer_that_the_body_is_past_holds_up_neither_the_clock_nor_a_cancellation(version, cancel):
    @workflow(name="flow")
    async def new() -> None:
        await receive("paid")
        began = now()
        while (now() - began).total_seconds() < 200:
            await sleep(60)

    old = version(None, lambda: receive("paid"), shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        run.send("paid")
        sim.advance(1)
        sim.deploy([new])
        run.cancel() if cancel else run.wake()
        sim.advance(1000)
        assert (run.status().state, run.status().reason) == (("stalled", "diverged") if cancel else ("completed", None))


def test_a_loop_that_replaces_an_open_child_sees_the_clock_move():
    @workflow
    async def deliver() -> None:
        await shipped()

    @workflow(name="flow")
    async def old() -> None:
        await deliver()

    @workflow(name="flow")
    async def new() -> None:
        began = now()
        while (now() - began).total_seconds() < 200:
            await sleep(60)

    with Simulator([old, deliver]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([new, deliver])
        run.wake()
        sim.advance(1000)
        assert run.status().state == "completed"
