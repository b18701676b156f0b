"""What a body and its steps can ask for, and what a body is kept from doing."""

import asyncio
import logging
import socket
from datetime import UTC, datetime, timedelta

import httpx
import pytest

import perdure
from perdure import (
    RunFailed,
    UnstorableValue,
    UsageError,
    context,
    current,
    logger,
    now,
    rng,
    sleep,
    sleep_until,
    step,
    uuid4,
    workflow,
)
from perdure.testing import Simulator
from tests.steps.scripts import Slow, called, exact, scripted, stalls

slow = scripted("idempotent", Slow(10), name="slow")
START = datetime(2026, 1, 1, tzinfo=UTC)


def outcome(body):
    flow = workflow(body)
    with Simulator([flow], start=START) as sim:
        return sim.start(flow()).result()


def test_now_is_the_time_of_the_last_outcome():
    async def body() -> list[float]:
        times = [now()]
        for wait in (slow, lambda: sleep(3600), lambda: sleep_until(START + timedelta(days=1))):
            await wait()
            times.append(now())
        return [(each - START).total_seconds() for each in times]

    assert outcome(body) == [0, 10, 3610, 86_400]


def test_ids_and_randomness_repeat_in_a_replay_and_differ_between_draws_and_runs():
    passes = []

    @workflow
    async def draw() -> None:
        passes.append((uuid4("a"), uuid4("a"), uuid4("b"), rng("a").random(), rng("a").random()))
        await sleep(3600)

    with Simulator([draw]) as sim:
        for _ in range(2):
            sim.start(draw()).result()
    assert passes == [passes[0]] * 2 + [passes[2]] * 2
    assert len({*passes[0], *passes[2]}) == 10
    assert passes[0][0].version == 4


def test_the_logger_says_each_line_once_and_labels_it(caplog):
    @step.idempotent
    def speak() -> None:
        logger.info("in a step")

    async def body() -> str:
        logger.info("before")
        await speak()
        try:
            logger.info("between")
            await sleep(3600)
        finally:
            logger.info("after")
        return current().run_id

    with caplog.at_level(logging.INFO, "perdure.workflow"):
        run_id = outcome(body)
    records = [each for each in caplog.records if each.name == "perdure.workflow"]
    assert [(each.message, each.step, each.attempt) for each in records] == [
        ("before", None, None),
        ("in a step", "speak", 1),
        ("between", None, None),
        ("after", None, None),
    ]
    assert {(each.run_id, each.workflow) for each in records} == {(run_id, "body")}


def test_current_describes_the_attempt():
    seen = []

    @step.idempotent(retry=exact())
    def flaky() -> None:
        here = current()
        seen.append((here.run_id, here.key, here.attempt, here.last_attempt_at, here.stop_requested))
        if here.attempt == 1:
            raise OSError

    @workflow
    async def flow() -> None:
        await flaky()

    with Simulator([flow], start=START) as sim:
        run = sim.start(flow(), key="order-1")
        run.result()
    assert seen == [(run.id, "order-1", 1, None, False), (run.id, "order-1", 2, START, False)]


def test_the_context_is_rebuilt_on_replay_and_a_steps_writes_arrive_with_its_outcome():
    @step.idempotent(retry=exact())
    async def count() -> None:
        context["count"] += 10
        await asyncio.sleep(5)
        if current().attempt == 1:
            context["failed"] = True
            raise OSError

    @workflow
    async def flow() -> list[int]:
        context["count"] = context.get("count", 0) + 1
        assert (context.set_once("first", "a"), context.set_once("first", "b")) == (True, False)
        task = asyncio.create_task(count())
        await sleep(8)
        during = context["count"]
        await task
        await sleep(3600)
        context.update(last=True)
        del context["first"]
        return [during, context["count"]]

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(9)
        assert run.status().context == {"count": 1, "first": "a"}
        sim.advance(9)
        assert run.status().context == {"count": 11, "first": "a"}
        assert run.result() == [1, 11]
        assert run.status().context == {"count": 11, "last": True}


@pytest.mark.parametrize(("value", "says"), [("x" * 17_000, "16 KB"), ({1, 2}, "plain JSON")], ids=["large", "set"])
def test_a_context_update_with_one_bad_value_changes_nothing(value, says):
    async def body() -> dict[str, str]:
        with pytest.raises(UnstorableValue, match=says):
            context.update(good="x", bad=value)
        return dict(context)

    assert outcome(body) == {}


@pytest.mark.parametrize("name", ["now", "uuid4", "rng", "current", "context"])
def test_what_needs_a_run_says_so_outside_one(name):
    with pytest.raises(UsageError, match=f"{name}.* can be used only in"):
        len(context) if name == "context" else getattr(perdure, name)()


async def with_httpx(port):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        await client.get(f"http://127.0.0.1:{port}")


async def with_a_blocking_client(port):
    httpx.get(f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=1)


@pytest.mark.parametrize(
    "io",
    [
        lambda port: asyncio.open_connection("127.0.0.1", port),
        with_httpx,
        with_a_blocking_client,
        lambda port: asyncio.to_thread(print),
    ],
    ids=["stream", "httpx", "blocking", "thread"],
)
def test_io_in_a_body_fails_and_says_to_move_it_into_a_step(io):
    with socket.create_server(("127.0.0.1", 0)) as server:

        @workflow
        async def flow() -> None:
            await io(server.getsockname()[1])

        with Simulator([flow]) as sim, pytest.raises(RunFailed, match="into a step"):
            sim.start(flow()).result(timeout=0)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_step_that_calls_a_step_is_pointed_to_the_plain_function():
    @step.idempotent(retry=exact(1))
    async def outer() -> str:
        return await slow()

    @workflow
    async def flow() -> None:
        await outer()

    with Simulator([flow]) as sim:
        assert "slow.fn" in str(stalls(sim.start(flow()), "step_failed"))


def test_a_call_is_lazy_and_warns_if_it_is_never_used():
    @workflow
    async def flow() -> None:
        slow()

    with Simulator([flow]) as sim:
        with pytest.warns(RuntimeWarning, match="slow.*never awaited"):
            sim.start(flow()).result()
        assert called(sim) == []


def test_two_steps_under_one_name_stall_the_run():
    @step.idempotent(name="slow")
    def namesake() -> None: ...

    @workflow
    async def flow() -> None:
        await slow()
        await namesake()

    with Simulator([flow]) as sim:
        assert "PD112" in str(stalls(sim.start(flow()), "invalid_definition"))


def test_a_body_that_waits_for_nothing_that_can_come_stalls():
    @workflow
    async def flow() -> None:
        await asyncio.Event().wait()

    with Simulator([flow]) as sim:
        stalls(sim.start(flow()), "deadlock")


def test_a_history_past_its_limit_stalls_and_names_the_way_out(monkeypatch):
    monkeypatch.setattr("perdure._model.limits.HISTORY_ENTRIES", 20)

    @workflow
    async def flow() -> None:
        while True:
            await slow()

    with Simulator([flow]) as sim:
        assert "continue_as_new" in str(stalls(sim.start(flow()), "history_limit"))
        assert len(called(sim)) == 20
