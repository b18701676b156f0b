"""Cancelling a run that is stalled."""

import asyncio

import pytest

from perdure import RunCancelled, RunStalled, step, workflow
from perdure.testing import Simulator


class Declined(Exception):
    pass


def test_cancelling_a_stalled_run_grants_its_failed_step_no_attempt():
    attempts = []

    @step.at_most_once(no_effect_on=[Declined])
    async def charge() -> None:
        attempts.append("charge")
        raise Declined

    @step.idempotent
    async def release() -> None: ...

    @workflow
    async def flow() -> None:
        try:
            await asyncio.shield(charge())
        except asyncio.CancelledError:
            await release()
            raise

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        with pytest.raises(RunStalled):
            run.result()
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()

    assert attempts == ["charge"]
