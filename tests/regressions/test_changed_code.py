"""Deploys that meet a cancellation, a doubt, a limit or a lost worker."""

import asyncio
import itertools

import pytest

from perdure import (
    AUTO,
    Limit,
    NotDone,
    Page,
    RetryPolicy,
    RunCancelled,
    RunStalled,
    receive,
    repeat,
    sleep,
    spawn_each,
    step,
    workflow,
)
from perdure.testing import Simulator


def test_a_cancellation_is_not_delivered_at_a_step_inserted_before_a_recorded_write(post, effects):
    @step.idempotent
    async def validate() -> None: ...

    def version(validates):
        @workflow
        async def flow() -> None:
            if validates:
                await validate()
            await post("charge")
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await post("refund")
                raise

        return flow

    old = version(False)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.run_until_idle()
        sim.deploy([version(True)])
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()

    assert effects == ["charge", "refund"]


def test_accept_changes_survives_the_wait_for_a_permit():
    @step.idempotent
    async def look(number: int) -> None: ...

    def version(number):
        @workflow(limit=Limit(5))
        async def flow() -> str:
            await look(number)
            await sleep(60)
            return "done"

        return flow

    old = version(1)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.run_until_idle()
        sim.deploy([version(2)])
        with pytest.raises(RunStalled, match="diverged"):
            run.result()
        run.retry(accept_changes=True)

        assert run.result() == "done"


def test_accept_changes_keeps_the_place_of_a_group_in_the_order_of_delivery():
    numbers = itertools.count(1)

    @step.at_most_once
    async def draw() -> int:
        return next(numbers)

    @step.idempotent
    async def pages(cursor: int | None = None) -> Page[int]:
        await asyncio.sleep(10)
        return Page([])

    @step.idempotent
    async def look(number: int) -> None: ...

    async def draw_after(first):
        await first
        return await draw()

    def version(number):
        @workflow
        async def flow() -> list[int]:
            drawn = await asyncio.gather(draw_after(sleep(1)), draw_after(spawn_each(pages)))
            await look(number)
            await sleep(60)
            await sleep(60)
            return list(drawn)

        return flow

    old = version(1)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(20)
        sim.deploy([version(2)])
        with pytest.raises(RunStalled, match="diverged"):
            run.result()
        run.retry(accept_changes=True)

        assert run.result() == [1, 2]


def test_accept_changes_does_not_change_the_arguments_of_a_tick_in_doubt():
    sent = []

    @step.keyed(retry=RetryPolicy(base=20, jitter=False))
    async def bill(amount: int, idempotency_key: str = AUTO) -> None:
        sent.append(amount)
        raise ConnectionError

    def version(amount):
        @workflow
        async def flow() -> None:
            await repeat(bill(amount), every=3600)

        return flow

    old = version(10)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(3601)
        sim.deploy([version(99)])
        sim.advance(30)
        run.retry(accept_changes=True)
        sim.advance(1)

        assert (sent, run.status().reason) == ([10], "diverged")


def under(contract, fn):
    call = contract(fn)

    @workflow
    async def flow() -> None:
        await call()

    return flow


def test_an_attempt_that_raised_is_in_doubt_once_its_step_is_declared_a_writer():
    effects = []

    async def email() -> None:
        effects.append("email")
        raise ConnectionError

    old = under(step.idempotent(retry=RetryPolicy(base=20)), email)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([under(step.at_most_once, email)])
        sim.advance(60)

        assert (effects, run.status().reason) == (["email"], "outcome_unknown")


def test_not_done_grants_an_attempt_to_a_step_that_became_a_writer():
    async def email() -> None:
        await asyncio.sleep(10)

    old = under(step.idempotent, email)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.crash()
        sim.deploy([under(step.at_most_once, email)])
        with pytest.raises(RunStalled, match="outcome_unknown"):
            run.result()
        run.resolve("email", NotDone())

        assert run.result() is None


def test_a_lost_step_that_was_removed_does_not_make_later_losses_add_up():
    @step.idempotent
    async def removed() -> None:
        await asyncio.sleep(10)

    @step.idempotent
    async def work() -> None:
        await asyncio.sleep(10)

    @workflow(name="flow")
    async def old() -> None:
        await removed()

    @workflow(name="flow")
    async def new() -> None:
        for _ in range(20):
            await work()

    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.crash()
        sim.deploy([new])
        for _ in range(6):
            sim.advance(25)
            sim.crash()

        assert run.result() is None


def test_a_removed_step_gives_up_its_place_at_a_limit():
    @step.idempotent(limit=Limit(1))
    async def export() -> None:
        await asyncio.sleep(10)

    @workflow
    async def other() -> None:
        await export()

    def version(exports):
        @workflow
        async def flow() -> None:
            if exports:
                await export()
            await receive("never")

        return flow

    old = version(True)
    with Simulator([old, other]) as sim:
        first = sim.start(other())
        sim.advance(1)
        sim.start(old())
        sim.advance(1)
        sim.deploy([version(False), other])
        first.result()

        assert sim.start(other()).result(timeout=3600) is None
