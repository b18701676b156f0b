"""Random nests of cancelling constructs, with a cancel and crashes at random moments."""

import asyncio
import random
from contextlib import suppress
from itertools import count

import pytest

from perdure import Done, RunCancelled, sleep, workflow
from perdure.testing import Simulator
from tests.waits.helpers import HOUR, attempts, note, notes, read, undo, write


@workflow
async def writer(number: int, takes: float) -> int:
    return await write(number, takes)


def program(rng, numbers, depth):
    """An async function that notes the number of each write whose outcome it is given."""
    takes, number = rng.randint(0, 6), next(numbers)
    parts = [program(rng, numbers, depth - 1) for _ in range(2 if depth else 0)]

    async def writing():
        note(await write(number, takes))

    async def calling():
        note(await writer(number, takes))

    async def idling():
        await (read(takes=takes) if number % 2 else sleep(takes))

    async def in_turn():
        for part in parts:
            await part()

    async def gathered():
        await asyncio.gather(*(part() for part in parts))

    async def grouped():
        async with asyncio.TaskGroup() as group:
            for part in parts:
                group.create_task(part())

    async def in_a_task():
        await asyncio.create_task(in_turn())

    async def timed():
        with suppress(TimeoutError):
            async with asyncio.timeout(takes + 0.5):
                await parts[0]()
        await parts[1]()

    async def waited_for():
        with suppress(TimeoutError):
            await asyncio.wait_for(in_turn(), takes + 0.5)

    nests = [in_turn, gathered, grouped, in_a_task, timed, waited_for]
    return rng.choice(nests if depth else [writing, writing, calling, idling])


@pytest.mark.parametrize("seed", range(48))
def test_the_body_has_heard_of_every_write_by_the_time_it_cleans_up(seed):
    rng = random.Random(seed)
    work = program(rng, count(), 3)

    @workflow
    async def flow() -> None:
        try:
            await work()
            await sleep(HOUR)
        finally:
            note("cleaning up")
            await undo()
            await sleep(HOUR)

    with Simulator([flow, writer], seed=seed) as sim:
        run = sim.start(flow())
        actions = [run.cancel, sim.crash, sim.crash if seed % 2 else run.wake]
        for action in rng.sample(actions, 3):
            sim.advance(rng.randint(1, 8) / 2)
            action()
        for _ in range(20):
            sim.advance(10)
            for stalled in sim.client.list(state="stalled"):
                unknown = [entry for entry in stalled.history() if entry.state == "unknown"]
                assert unknown, stalled.status().detail
                for entry in unknown:
                    stalled.resolve(entry.name, Done(entry.arguments["value"]))
        with pytest.raises(RunCancelled):
            run.result(timeout=HOUR)
        *heard, last = notes(run)
        assert last == "cleaning up"
        assert sorted(heard) == sorted(each.detail["value"] for each in attempts(sim, "write"))
