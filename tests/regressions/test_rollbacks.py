"""What one version of the code has done must hold for the next, and for the old one when it comes back."""

import asyncio
import sqlite3
from datetime import timedelta

import pytest

from perdure import (
    AUTO,
    Rate,
    RetryPolicy,
    RunFailed,
    RunStalled,
    now,
    patched,
    receive,
    repeat,
    step,
    workflow,
)
from perdure.testing import Simulator


class Declined(Exception):
    pass


def stall_of(run):
    with pytest.raises(RunStalled) as stalled:
        run.result()
    return stalled.value.reason


@pytest.mark.parametrize("change", ["renamed", "patched"])
def test_a_writer_that_never_began_is_not_run_after_other_code_ran_in_its_place(change):
    charged = []

    async def pay(order: int) -> None:
        charged.append(order)

    first, other = step.at_most_once(name="charge", limit=Rate(1, per=60))(pay), step.at_most_once(pay)

    def version(uses_first):
        @workflow
        async def flow(order: int) -> None:
            await (first if uses_first and (change == "renamed" or patched("new")) else other)(order)
            await receive("shipped")

        return flow

    before, between = version(True), version(False)
    with Simulator([before]) as sim:
        sim.start(before(1))
        sim.advance(1)
        run = sim.start(before(2))
        sim.advance(1)
        assert charged == [1]
        sim.deploy([between])
        sim.advance(200)
        sim.deploy([before])
        run.send("shipped")
        assert stall_of(run) == "diverged"
        sim.deploy([between])
        run.retry()
        run.result()
    assert charged == [1, 2]


def test_a_writer_that_was_replaced_with_consent_is_not_run_by_a_rollback():
    charged = []

    @step.at_most_once(no_effect_on=[Declined])
    async def old_provider() -> None:
        if not charged:
            raise Declined
        charged.append("old")

    @step.at_most_once
    async def new_provider() -> None:
        charged.append("new")

    def version(charge):
        @workflow
        async def flow() -> None:
            await charge()
            await receive("shipped")

        return flow

    old = version(old_provider)
    with Simulator([old]) as sim:
        run = sim.start(old())
        assert stall_of(run) == "step_failed"
        sim.deploy([version(new_provider)])
        run.retry(accept_changes=True)
        sim.advance(10)
        sim.deploy([old])
        run.send("shipped")
        assert stall_of(run) == "diverged"
    assert charged == ["new"]


@pytest.mark.parametrize(
    ("contract", "end"), [("at_most_once", "lost"), ("at_most_once", "error"), ("idempotent", "lost")]
)
def test_an_attempt_stays_in_doubt_when_its_step_becomes_transactional(contract, end):
    credits = []

    @getattr(step, contract)(name="credit")
    async def plain() -> None:
        credits.append("plain")
        if end == "error":
            raise ConnectionError
        await asyncio.sleep(10)

    @step.transactional(name="credit")
    def transactional(connection: sqlite3.Connection) -> None:
        credits.append("transactional")

    def version(credit):
        @workflow
        async def flow() -> None:
            try:
                await credit()
            except ConnectionError:
                credits.append("the body was told")

        return flow

    old = version(plain)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.crash()
        sim.deploy([version(transactional)])
        assert stall_of(run) == "outcome_unknown"
        run.retry()
        assert stall_of(run) == "outcome_unknown"
    assert credits == ["plain"]


def test_a_tick_in_doubt_is_not_sent_again_with_a_new_argument():
    sent = []

    @step.keyed(name="bill", retry=RetryPolicy(base=30, jitter=False))
    async def old(cents: int, idempotency_key: str = AUTO) -> None:
        sent.append("usd")
        raise ConnectionError

    @step.keyed(name="bill")
    async def new(cents: int, currency: str = "usd", idempotency_key: str = AUTO) -> None:
        sent.append(currency)

    def version(call):
        @workflow
        async def flow() -> None:
            await repeat(call(), every=timedelta(days=1), start_at=now())

        return flow

    first = version(lambda: old(5))
    with Simulator([first]) as sim:
        run = sim.start(first())
        sim.advance(5)
        sim.deploy([version(lambda: new(5, "eur"))])
        sim.advance(100)
        assert run.status().reason == "diverged"
    assert sent == ["usd"]


def test_a_step_that_was_added_and_rolled_back_does_not_keep_an_error_from_being_retried():
    down = [True]

    @step.idempotent
    async def audit() -> None: ...

    @step.idempotent(retry=RetryPolicy(base=30, jitter=False))
    async def ship() -> None:
        if down:
            raise ConnectionError

    def version(audits):
        @workflow
        async def flow() -> str:
            if audits:
                await audit()
            try:
                await ship()
            except ConnectionError as error:
                raise RuntimeError("could not ship") from error
            return "shipped"

        return flow

    old = version(False)
    with Simulator([old]) as sim:
        run = sim.start(old())
        sim.advance(1)
        sim.deploy([version(True)])
        sim.advance(35)
        sim.deploy([old])
        with pytest.raises(RunFailed):
            run.result()
        down.clear()
        run.retry()
        assert run.result() == "shipped"
