import asyncio
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pytest

from perdure import (
    Client,
    PerdureError,
    ReceiveTimeout,
    RunFinished,
    RunNotFound,
    Worker,
    now,
    receive,
    sleep,
    workflow,
)
from perdure.testing import Simulator
from tests.waits.helpers import HOUR, elapsed, entries, read


@dataclass
class Paid:
    amount: Decimal


@dataclass
class Failed:
    reason: str


@workflow
async def collect(count: int) -> list[int]:
    return [await receive("item", int) for _ in range(count)]


def test_events_that_are_sent_early_are_kept_in_order_and_a_repeated_key_is_dropped(url):
    with Client(url) as client:
        run = client.start(collect(4))
        assert [run.send("item", n, key=key) for n, key in enumerate("abab")] == [True, True, False, False]
        assert run.send("other", 0, key="a")
        run.send("item", 5)
        run.send("item", 5)
        with Worker([collect], url=url):
            assert run.result(30) == [0, 1, 5, 5]


def test_a_key_is_still_dropped_after_its_event_was_consumed_and_the_run_has_ended():
    with Simulator([collect]) as sim:
        run = sim.start(collect(2))
        run.send("item", 1, key="hook-1")
        sim.run_until_idle()
        assert not run.send("item", 1, key="hook-1")
        run.send("item", 2, key="hook-2")
        assert run.result() == [1, 2]
        assert not run.send("item", 2, key="hook-2")


@pytest.mark.parametrize(
    ("kind", "misfit", "sent", "got"),
    [
        (int, "seven", 7, 7),
        (Literal["yes", "no"], "maybe", "no", "no"),
        (Paid | Failed, {"other": 1}, Failed("card"), Failed("card")),
        (Paid | Failed, None, {"amount": "9.90"}, Paid(Decimal("9.90"))),
        (str | None, [], None, None),
    ],
)
def test_an_event_that_does_not_fit_its_type_is_set_aside_visibly(kind, misfit, sent, got):
    @workflow
    async def flow() -> str:
        event = await receive("answer", kind)
        await sleep(HOUR)
        return repr(event)

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        run.send("answer", misfit)
        sim.run_until_idle()
        (aside,) = entries(run, "event")
        assert (aside.state, aside.result, bool(aside.details["problem"])) == ("rejected", misfit, True)
        run.send("answer", sent)
        assert run.result() == repr(got)


def test_neither_a_misfit_nor_a_restart_moves_the_timeout():
    @workflow
    async def flow() -> float:
        with pytest.raises(ReceiveTimeout, match="answer"):
            await receive("answer", int, timeout=HOUR)
        return elapsed(now())

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(60)
        run.send("answer", "misfit")
        sim.crash()
        assert run.result() == HOUR


def test_a_timeout_of_zero_drains_what_is_there():
    @workflow
    async def flow() -> list[int]:
        await sleep(HOUR)
        items = []
        try:
            while True:
                items.append(await receive("item", int, timeout=0))
        except ReceiveTimeout:
            return items

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        for n in range(3):
            run.send("item", n)
            sim.advance(1)
        assert run.result() == [0, 1, 2]


def test_concurrent_receivers_get_one_event_each_in_order():
    @workflow
    async def flow() -> list[int]:
        return await asyncio.gather(*(receive("item", int) for _ in range(3)))

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(1)
        run.send("item", 0)
        sim.advance(1)
        run.send("item", 1)
        run.send("item", 2)
        assert run.result() == [0, 1, 2]


def test_an_event_reaches_a_run_that_is_busy_with_a_step():
    @workflow
    async def flow() -> float:
        busy = asyncio.create_task(read(takes=HOUR))
        await receive("stop")
        busy.cancel()
        return elapsed(now())

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(5)
        run.send("stop")
        assert run.result() == 5


@pytest.mark.parametrize(
    ("name", "value", "key", "named"),
    [
        ("item", "x" * 20_000_000, None, "limit"),
        ("item", object(), None, "item"),
        ("", 1, None, "name"),
        ("item", 1, "", "key"),
    ],
    ids=["oversized", "unstorable", "no_name", "empty_key"],
)
def test_a_bad_event_is_refused_and_changes_nothing(name, value, key, named):
    with Simulator([collect]) as sim:
        run = sim.start(collect(1))
        sim.run_until_idle()
        before = run.status(), run.history()
        with pytest.raises(PerdureError, match=named):
            run.send(name, value, key=key)
        assert (run.status(), run.history()) == before


def test_an_event_for_a_finished_or_missing_run_is_refused(url):
    with Client(url) as client:
        run = client.start(collect(1))
        run.cancel()
        before = run.history()
        with pytest.raises(RunFinished, match="cancelled"):
            run.send("item", 1)
        assert run.history() == before
        client.prune(older_than=0)
        with pytest.raises(RunNotFound, match=run.id):
            run.send("item", 1)
