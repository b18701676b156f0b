import asyncio

from perdure import AsyncClient, Worker, step, workflow


def test_asking_twice_to_stop_does_not_cut_the_grace_period_short(sqlite_url):
    async def main():
        began, may_end = asyncio.Event(), asyncio.Event()

        @step.at_most_once
        async def write() -> int:
            began.set()
            await may_end.wait()
            return 1

        @workflow
        async def flow() -> int:
            return await write()

        async def let_it_end(worker):
            while not worker.engine.closing:
                await asyncio.sleep(0)
            for _ in range(100):  # turns of the loop, in which a worker in a hurry would cancel it
                await asyncio.sleep(0)
            may_end.set()

        async with AsyncClient(sqlite_url) as client:
            async with Worker([flow], url=sqlite_url) as worker:
                run = await client.start(flow())
                await began.wait()
                ender = asyncio.create_task(let_it_end(worker))
                worker.stop()
            await ender
            return (await run.status()).state

    assert asyncio.run(main()) == "completed"
