"""A step's final error: what becomes of the run, and what `retry` reopens."""

import asyncio
from collections import Counter

import pytest

from perdure import ChildFailed, InvalidState, RunFailed, RunFinished, workflow
from perdure.testing import Simulator
from tests.steps.scripts import Slow, called, exact, scripted, stalls


@pytest.mark.parametrize(("on_error", "state"), [("stall", "stalled"), ("fail", "failed")])
def test_retry_gives_the_step_a_fresh_budget_and_repeats_nothing_that_completed(checkout, on_error, state):
    sim, run = checkout(scripted("idempotent", *[OSError] * 5, "paid", retry=exact(2)), on_error=on_error)
    for made in (2, 4):
        sim.advance(60)
        status = run.status()
        assert (status.state, status.reason, status.error.type) == (state, "step_failed", "OSError")
        assert called(sim).count("charge") == made
        run.retry()
    assert run.result() == "paid"
    assert called(sim) == ["reserve", *["charge"] * 6, "receipt"]


def test_only_a_stalled_or_failed_run_can_be_retried(checkout):
    sim, run = checkout(scripted("idempotent", Slow(10)))
    sim.advance(1)
    with pytest.raises(InvalidState, match="running"):
        run.retry()
    run.result()
    with pytest.raises(RunFinished):
        run.retry()


def test_an_error_in_a_task_group_stalls_and_retry_reopens_it_and_the_calls_that_it_cancelled():
    flaky = scripted("idempotent", Slow(2, OSError), "flaky", name="flaky", retry=exact(1))
    quick = scripted("at_most_once", "quick", name="quick")
    slow = scripted("idempotent", Slow(10, "slow"), name="slow")
    write = scripted("at_most_once", Slow(10, "write"), name="write")

    @workflow
    async def fan_out() -> list[str]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each()) for each in (flaky, quick, slow, write)]
        return [task.result() for task in tasks]

    with Simulator([fan_out]) as sim:
        run = sim.start(fan_out())
        assert "flaky" in str(stalls(run, "step_failed"))
        run.retry()
        assert run.result() == ["flaky", "quick", "slow", "write"]
        assert Counter(called(sim)) == {"flaky": 2, "quick": 1, "slow": 2, "write": 1}


def test_retry_gets_a_gather_past_two_failed_steps():
    first, second = (scripted("idempotent", OSError, name, name=name, retry=exact(1)) for name in "ab")

    @workflow
    async def both() -> list[str]:
        return list(await asyncio.gather(first(), second()))

    with Simulator([both]) as sim:
        run = sim.start(both())
        stalls(run, "step_failed")
        run.retry()
        assert run.result() == ["a", "b"]


def test_an_error_that_the_body_compensated_for_is_history():
    ship = scripted("idempotent", OSError, "shipped", name="ship", retry=exact(1))
    refund = scripted("at_most_once", "refunded", name="refund")

    @workflow
    async def checkout() -> str:
        try:
            return await ship()
        finally:
            await refund()

    with Simulator([checkout]) as sim:
        run = sim.start(checkout())
        for _ in range(2):
            with pytest.raises(RunFailed) as caught:
                run.result()
            assert isinstance(caught.value.__cause__, OSError)
            assert called(sim) == ["ship", "refund"]
            run.retry()


def test_retry_reopens_a_failed_compensation_and_not_the_step_before_it():
    ship = scripted("idempotent", OSError, "shipped", name="ship", retry=exact(1))
    refund = scripted("idempotent", KeyError, "refunded", name="refund", retry=exact(1))

    @workflow
    async def checkout() -> str:
        try:
            return await ship()
        except OSError:
            return await refund()

    with Simulator([checkout]) as sim:
        run = sim.start(checkout())
        stalls(run, "step_failed")
        run.retry()
        assert (run.result(), called(sim)) == ("refunded", ["ship", "refund", "refund"])


def test_a_child_whose_failure_its_parent_was_given_cannot_be_retried():
    ship = scripted("idempotent", OSError, retry=exact(1))

    @workflow(on_error="fail")
    async def child() -> None:
        await ship()

    @workflow
    async def parent() -> str:
        try:
            await child()
        except ChildFailed as error:
            return error.run_id
        return ""

    with Simulator([parent, child]) as sim:
        failed = sim.client.get_by_id(sim.start(parent()).result())
        with pytest.raises(InvalidState, match="has been told"):
            failed.retry()
