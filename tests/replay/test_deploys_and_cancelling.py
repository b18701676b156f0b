"""A deploy never misplaces a cancellation, nor costs a cancelled run its clean-up."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from perdure import (
    RetryPolicy,
    RunCancelled,
    RunStalled,
    receive,
    sleep,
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


@step.idempotent
async def audit() -> None: ...


@step.idempotent(retry=RetryPolicy(max_attempts=1))
async def broken() -> None:
    raise OSError


DAY = timedelta(days=1)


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
        (lambda: sleep(14 * DAY), None),
        (lambda: receive("approved"), "roll back"),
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
        if cure is not None:
            with pytest.raises(RunStalled, match="is being cancelled"):
                run.result()
            if cure == "roll back":
                sim.deploy([old])
            run.retry(accept_changes=cure == "accept")
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "recall", "refund"]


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


@pytest.mark.parametrize("cancel_first", [False, True])
def test_a_longer_sleep_ahead_of_a_write_is_not_told_of_a_cancellation(post, effects, cancel_first):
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
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["parcel", "recall"]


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
        with pytest.raises(RunStalled, match="goes on with post, but the code now ends"):
            run.result()
        sim.deploy([old])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["recall", "refund"]


@pytest.fixture
def charging(post):
    def charging(first, *waits):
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

    return charging


@step.idempotent
async def look_up() -> None:
    await asyncio.sleep(10)


def shipped():
    return receive("shipped")


@pytest.mark.parametrize("cancel_first", [False, True])
def test_a_step_that_was_left_unfinished_and_comes_back_does_not_take_the_cancellation(charging, effects, cancel_first):
    old = charging(look_up, shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([charging(None, shipped)])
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


def test_a_sleep_that_takes_the_name_of_a_later_one_does_not_cost_the_clean_up(charging, effects):
    old = charging(lambda: sleep(1), lambda: sleep(60))
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(10)
        sim.deploy([charging(lambda: sleep(60), lambda: sleep(60))])
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


@step.idempotent
async def slow_audit() -> None:
    await asyncio.sleep(10)


def test_an_added_step_that_met_the_cancellation_meets_it_again(charging, effects):
    old = charging(None, look_up, shipped)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([charging(None, slow_audit, shipped)])
        sim.advance(1)
        sim.deploy([charging(None, look_up, slow_audit, shipped)])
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
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["cleaned up"]


def test_a_wait_that_met_the_cancellation_is_not_opened_again(charging, effects):
    @step.idempotent
    async def check() -> None: ...

    old, long = charging(None, check, shipped), charging(None, check, slow_audit, shipped)
    with Simulator([long]) as sim:
        run = sim.start(long())
        sim.advance(1)
        for code in (charging(None, shipped), long):  # the wait gets its entry ahead of both steps
            sim.deploy([code])
            run.wake()
            sim.advance(45)
        run.cancel()
        sim.advance(1)
        sim.deploy([old])
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


def test_a_new_sleep_ahead_of_an_open_child_does_not_take_the_cancellation(charging, effects):
    @workflow
    async def deliver() -> None:
        await shipped()

    old = charging(lambda: sleep(30), lambda: sleep(40), deliver)
    with Simulator([old, deliver]) as sim:
        run = sim.start(old())
        sim.advance(100)
        sim.deploy([charging(lambda: sleep(40), lambda: sleep(20), deliver), deliver])
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["charge", "refund"]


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


@step.at_most_once
async def reserve() -> None:
    await asyncio.sleep(10)


def reserving(post, *, ahead=None, wait=shipped, pauses=True):
    @workflow
    async def flow() -> None:
        await reserve()
        if ahead:
            await ahead()
        try:
            if wait:
                await wait()
        except asyncio.CancelledError:
            if pauses:
                await sleep(60)
            await post("release")
            await sleep(60)
            raise

    return flow


def cancelled_during_its_write(sim, flow, cleans_up_for):
    run = sim.start(flow())
    sim.advance(1)
    run.cancel()
    sim.advance(9 + cleans_up_for)
    return run


@pytest.mark.parametrize("cleans_up_for", [30, 90])
@pytest.mark.parametrize("edit", [{"ahead": validate}, {"ahead": lambda: sleep(1)}, {"wait": None}])
def test_a_cancellation_that_a_writer_put_off_does_not_lose_its_clean_up_to_an_edit(post, effects, edit, cleans_up_for):
    old = reserving(post)
    with Simulator([old]) as sim:
        run = cancelled_during_its_write(sim, old, cleans_up_for)
        sim.deploy([reserving(post, **edit)])
        with pytest.raises(RunStalled, match="is being cancelled"):
            run.result()
        sim.deploy([old])
        run.retry()
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["release"]


@pytest.mark.parametrize("cleans_up_for", [30, 90])
@pytest.mark.parametrize("edit", [{"wait": validate}, {"pauses": False}])
def test_a_cancellation_that_a_writer_put_off_fits_code_that_still_cleans_up(post, effects, edit, cleans_up_for):
    old = reserving(post)
    with Simulator([old]) as sim:
        run = cancelled_during_its_write(sim, old, cleans_up_for)
        sim.deploy([reserving(post, **edit)])
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == ["release"]


def test_an_operator_may_accept_that_a_cancellation_that_was_put_off_now_comes_elsewhere(post, effects):
    old = reserving(post)
    with Simulator([old]) as sim:
        run = cancelled_during_its_write(sim, old, 30)
        sim.deploy([reserving(post, ahead=validate)])
        with pytest.raises(RunStalled):
            run.result()
        run.retry(accept_changes=True)
        with pytest.raises(RunCancelled):
            run.result()
    assert effects == []
