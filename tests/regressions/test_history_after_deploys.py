"""A deploy under which the body ends early must leave the rest of the history as it was."""

import asyncio
from contextlib import suppress

import pytest

from perdure import RetryPolicy, RunCancelled, RunFailed, RunStalled, receive, sleep, step, workflow
from perdure.testing import Simulator


class Declined(Exception):
    pass


@pytest.mark.parametrize("mistake", ["uncaught", "broken handler"])
def test_an_error_that_was_compensated_stays_history_through_a_bad_deploy(mistake):
    effects = []

    @step.at_most_once(no_effect_on=[Declined])
    async def charge_card() -> None:
        if not effects:
            raise Declined
        effects.append("card")

    @step.at_most_once
    async def charge_wallet() -> None:
        effects.append("wallet")

    def version(mistake):
        @workflow
        async def flow() -> None:
            try:
                await charge_card()
            except Declined:
                if mistake == "uncaught":
                    raise
                if mistake == "broken handler":
                    raise KeyError("typo")  # noqa: B904
                await charge_wallet()
            await receive("shipped")

        return flow

    good = version(None)
    with Simulator([good]) as sim:
        run = sim.start(good())
        sim.run_until_idle()
        sim.deploy([version(mistake)])
        run.send("shipped")
        with pytest.raises((RunStalled, RunFailed)):
            run.result()
        sim.deploy([good])
        run.retry()
        run.result()

    assert effects == ["wallet"]


@pytest.mark.parametrize("inserted", ["writer", "gather"])
def test_a_recorded_cancellation_is_not_replayed_into_new_calls(post, effects, inserted):
    @step.at_most_once
    async def notify() -> None: ...

    @step.idempotent
    async def check() -> None: ...

    def version(inserted):
        @workflow
        async def flow() -> None:
            await post("charge")
            if inserted == "writer":
                await notify()
            if inserted == "gather":
                await asyncio.gather(check(), check())
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await post("recall")
                await sleep(3600)
                await post("refund")
                raise

        return flow

    old = version(None)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.run_until_idle()
        run.cancel()
        sim.advance(10)
        sim.deploy([version(inserted)])
        with suppress(RunStalled, RunCancelled):
            run.result()
        if run.status().state == "stalled":
            sim.deploy([old])
            run.retry()
            with pytest.raises(RunCancelled):
                run.result()

    assert effects == ["charge", "recall", "refund"]


def test_an_inserted_step_that_fails_leaves_a_recorded_timeout_in_place():
    effects, outage = [], [Declined()]

    @step.at_most_once(no_effect_on=[Declined], retry=RetryPolicy(retry_on=[Declined], max_attempts=1000))
    async def charge() -> None:
        raise Declined

    @step.at_most_once
    async def post(what: str) -> None:
        effects.append(what)

    @step.idempotent(retry=RetryPolicy(max_attempts=1))
    async def validate() -> None:
        if outage:
            raise outage.pop()

    def version(validates):
        @workflow
        async def flow() -> None:
            if validates:
                await validate()
            with suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await charge()
            await post("reserve")
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await sleep(3600)
                await post("release")
                raise

        return flow

    old = version(False)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(60)
        run.cancel()
        sim.advance(10)
        sim.deploy([version(True)])
        with pytest.raises(RunStalled, match="step_failed"):
            run.result()
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()

    assert effects == ["reserve", "release"]


def test_a_deploy_that_breaks_after_the_last_write_does_not_end_a_cancelled_run_without_its_clean_up(post, effects):
    def version(broken):
        @workflow
        async def flow() -> None:
            await post("charge")
            if broken:
                raise KeyError("typo")
            try:
                await receive("shipped")
            except asyncio.CancelledError:
                await post("refund")
                raise

        return flow

    good = version(False)
    with Simulator([good]) as sim:
        run = sim.start(good())
        sim.run_until_idle()
        sim.deploy([version(True)])
        run.cancel()
        with pytest.raises(RunStalled):
            run.result()
        sim.deploy([good])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()

    assert effects == ["charge", "refund"]
