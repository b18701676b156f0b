"""A body cannot tell that it was parked, and nothing that it does while it is dropped counts."""

import asyncio
import gc
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from perdure import Fail, context, sleep, workflow
from perdure.testing import Simulator
from tests.steps.scripts import Slow, attempts, called, scripted

after = scripted("at_most_once", "done", name="after")
work = scripted("idempotent", Slow(1), name="work")


async def call_in_a_bare_except():
    try:
        await sleep(3600)
    except:  # noqa: E722
        context["early"] = True
    return await after()


async def raise_in_a_bare_except():
    try:
        await sleep(3600)
    except BaseException as error:
        raise Fail("woken early") from error
    return await after()


async def call_in_finally():
    try:
        await sleep(3600)
    finally:
        result = await after()
    return result


@asynccontextmanager
async def closing(results):
    try:
        yield
    finally:
        results.append(await after())


async def context_manager():
    async with closing(results := []):
        await sleep(3600)
    return results[0]


async def task_in_finally():
    try:
        await sleep(3600)
    finally:
        task = asyncio.create_task(after())
    return await task


async def task_group():
    async with asyncio.TaskGroup() as group:
        task = group.create_task(call_in_finally())
        await sleep(3600)
    return task.result()


@workflow
async def neighbour() -> None:
    for _ in range(2):
        await work()
        gc.collect(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "body",
    [
        call_in_a_bare_except,
        raise_in_a_bare_except,
        call_in_finally,
        context_manager,
        task_in_finally,
        task_group,
    ],
)
def test_nothing_after_a_wait_runs_early_in_this_run_or_in_another(body):
    parking = workflow(body)
    with Simulator([parking, neighbour]) as sim:
        run, other = sim.start(parking()), sim.start(neighbour())
        sim.advance(3599)
        assert (run.status().state, run.status().context) == ("waiting", {})
        assert [each.name for each in other.history()] == called(sim) == ["work", "work#2"]
        assert run.result() == "done"
        assert [each.at - sim.trace[0].at for each in attempts(sim, "after")] == [timedelta(hours=1)]
