"""Changed code that waits short of a write which has run, and an operator's consent to it."""

import asyncio

import pytest

from perdure import RunCancelled, RunStalled, receive, sleep, step, workflow
from perdure.testing import Simulator


@pytest.mark.parametrize("cancel_first", [False, True])
def test_a_body_that_is_short_of_a_write_is_not_told_of_a_cancellation(post, effects, cancel_first):
    def version(seconds):
        @workflow
        async def flow() -> None:
            try:
                await sleep(seconds)
            except asyncio.CancelledError:
                effects.append("told before the parcel")
                raise
            await post("parcel")
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await sleep(5)
                await post("recall")
                raise

        return flow

    old, new = version(600), version(1)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([new])
        run.wake()
        sim.advance(2)
        if cancel_first:
            run.cancel()
            sim.advance(1)
        sim.deploy([old])
        if not cancel_first:
            run.cancel()
        with pytest.raises(RunStalled, match="is being cancelled"):
            run.result()
        sim.deploy([new])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["parcel", "recall"]


@pytest.mark.parametrize("outcome_ahead", [False, True])
def test_an_acceptance_does_not_outlast_a_new_wait_and_cover_the_next_deploy(effects, outcome_ahead):
    @workflow
    async def deliver() -> None:
        await receive("shipped")

    def version(name, amount, wait):
        @step.at_most_once(name=name)
        async def charge(amount: int) -> None:
            effects.append(name)

        @workflow
        async def flow() -> None:
            await charge(amount)
            if wait:
                await receive("packed")
            if outcome_ahead:
                await sleep(0.5)
            await deliver()

        return [flow, deliver]

    old = version("charge", 1, wait=False)
    with Simulator(old) as sim:
        run = sim.start(old[0]())
        sim.advance(1)
        sim.deploy(version("charge", 2, wait=True))
        run.wake()
        sim.advance(1)
        run.retry(accept_changes=True)
        sim.advance(3600)
        sim.deploy(version("bill", 2, wait=True))
        run.wake()
        sim.advance(1)
        assert (run.status().reason, effects) == ("diverged", ["charge"])


@pytest.mark.parametrize("cancel_first", [False, True])
def test_a_cancellation_short_of_a_write_needs_accepting_only_once(post, effects, cancel_first):
    def version(posts):
        @workflow
        async def flow() -> None:
            await receive("paid")
            if posts:
                await post("post")
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await sleep(60)
                await sleep(60)
                raise

        return flow

    old = version(posts=True)
    with Simulator([old]) as sim:
        run = sim.start(old())
        run.send("paid")
        sim.advance(1)
        if cancel_first:
            run.cancel()
            sim.advance(1)
        sim.deploy([version(posts=False)])
        if not cancel_first:
            run.cancel()
        with pytest.raises(RunStalled, match="does not get to post"):
            run.result()
        run.retry(accept_changes=True)
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["post"]


def test_a_clean_up_that_now_ends_short_of_its_own_write_stalls(post, effects):
    def version(recalls):
        @workflow
        async def flow() -> None:
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                if recalls:
                    await post("recall")
                    await sleep(60)
                    await post("refund")
                raise

        return flow

    old = version(recalls=True)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        run.cancel()
        sim.advance(1)
        sim.deploy([version(recalls=False)])
        with pytest.raises(RunStalled, match="ends before post.*cannot clean up"):
            run.result()
        sim.deploy([old])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["recall", "refund"]
