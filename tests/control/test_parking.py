"""A body cannot tell that it was parked, and equal calls stay apart."""

import asyncio
import gc

import pytest

from perdure import receive, repeat, sleep, wait_until, workflow
from perdure.testing import Simulator
from tests.waits.helpers import HOUR, attempted, read, times, undo, write


@workflow
async def napper() -> None:
    await sleep(HOUR)


async def polled():
    with pytest.raises(TimeoutError):
        await wait_until(read(0), every=None, timeout=HOUR)


async def repeated():
    await asyncio.wait([asyncio.create_task(repeat(read(), every=2 * HOUR))], timeout=HOUR)


async def in_except_exception(wait):
    try:
        await wait()
    except Exception:
        await undo()


async def in_a_bare_except_in_a_loop(wait):
    while True:
        try:
            return await wait()
        except:  # noqa: E722
            await undo()


async def in_a_bare_except_that_spins(wait):
    while True:
        try:
            return await wait()
        except:  # noqa: E722
            continue


async def in_finally_return(wait):
    try:
        await wait()
    finally:
        return  # noqa: B012


WAITS = {
    "sleep": lambda: sleep(HOUR),
    "event": lambda: receive("go"),
    "poll": polled,
    "repeat": repeated,
    "child": napper,
}
TRAPS = {name: trap for name, trap in list(globals().items()) if name.startswith("in_")}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("trap", TRAPS)
def test_nothing_after_a_wait_runs_early(trap, wait):
    @workflow
    async def flow() -> None:
        await TRAPS[trap](WAITS[wait])
        await write()

    with Simulator([flow, napper]) as sim:
        run = sim.start(flow())
        sim.advance(HOUR / 2)
        run.wake()
        sim.advance(HOUR / 2 - 1)
        assert run.status().state == "waiting"
        sim.skip(1)
        run.send("go")
        run.result()
        assert (times(sim, "write"), times(sim, "undo")) == ([HOUR], [])


def test_the_finally_of_a_parked_body_records_nothing_in_any_run():
    @workflow
    async def parked() -> None:
        try:
            await sleep(HOUR)
        finally:
            await undo()

    @workflow
    async def collector() -> None:
        gc.collect()
        await read()

    with Simulator([parked, collector]) as sim:
        first = sim.start(parked())
        sim.run_until_idle()
        second = sim.start(collector())
        second.result()
        assert [[entry.kind for entry in run.history()] for run in (first, second)] == [["sleep"], ["step"]]
        first.result()
        assert times(sim, "undo") == [HOUR]


def test_equal_calls_in_a_loop_each_take_effect_once_across_a_crash():
    @workflow
    async def flow() -> None:
        for _ in range(3):
            await write(1)
            await read(takes=10)

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(15)
        sim.crash()
        run.result()
        assert [name for name in attempted(sim) if "write" in name] == ["write", "write#2", "write#3"]


def test_a_parked_run_is_freed_without_the_garbage_collector():
    @workflow
    async def sleeper() -> None:
        await sleep(1000)

    gc.collect()
    gc.disable()
    try:
        with Simulator([sleeper]) as sim:
            runs = sim.start_many(sleeper() for _ in range(20))
            sim.run_until_idle()
            assert {run.status().state for run in runs} == {"waiting"}
            ids = {run.id for run in runs}
            assert not [each for each in gc.get_objects() if type(each).__name__ == "Held" and each.row.id in ids]
    finally:
        gc.enable()
