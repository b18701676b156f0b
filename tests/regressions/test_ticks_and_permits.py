"""Ticks that wait at a limit, or that have failed for good."""

import asyncio
from datetime import timedelta

import pytest

from perdure import Limit, RunStalled, repeat, step, workflow
from perdure.testing import Simulator

HOUR = 3600


class Declined(Exception):
    pass


def test_a_tick_that_expires_at_a_limit_gives_its_permit_back():
    done = []

    @step.idempotent(limit=Limit(1))
    async def export(who: str, seconds: int) -> None:
        await asyncio.sleep(seconds)
        done.append(who)

    @workflow
    async def once(who: str, seconds: int) -> None:
        await export(who, seconds)

    @workflow
    async def daily() -> None:
        await repeat(export("daily", 1), every=timedelta(days=1), start_at=start, expires_after=60)

    with Simulator([once, daily]) as sim:
        start = sim.now + timedelta(seconds=10)
        sim.start(once("slow", 120))
        sim.advance(1)
        sim.start(daily())
        sim.advance(200)
        sim.start(once("quick", 1))
        sim.advance(HOUR)

        assert done == ["slow", "quick"]


def test_a_retry_leaves_a_failed_tick_alone_once_the_body_has_seen_its_error():
    declines = [Declined()]

    @step.at_most_once(no_effect_on=[Declined])
    async def bill() -> None:
        raise Declined

    @step.at_most_once(no_effect_on=[Declined])
    async def close() -> None:
        if declines:
            raise declines.pop()

    @workflow
    async def flow() -> None:
        try:
            await repeat(bill(), every=60, on_error="fail")
        except Declined:
            await close()

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        with pytest.raises(RunStalled):
            run.result()
        before = {each.name: each.state for each in run.history() if each.kind == "tick"}
        run.retry()
        run.result()

        assert {each.name: each.state for each in run.history() if each.kind == "tick"} == before
