"""`AsyncClient`, beside a worker on the caller's loop."""

import asyncio
import threading

import pytest

from perdure import AsyncClient, AsyncRun, Client, Run, RunFinished, Worker, receive, step, workflow


@step.idempotent
async def loop_id() -> int:
    return id(asyncio.get_running_loop())


@workflow
async def greet(number: int) -> tuple[int, int]:
    return number + await receive("more", int), await loop_id()


def test_the_async_client_offers_all_that_the_client_does():
    for plain, awaited in ((Client, AsyncClient), (Run, AsyncRun)):
        assert [name for name in vars(plain) if not name.startswith("_") and not hasattr(awaited, name)] == []


def test_a_run_is_started_steered_and_read_with_its_async_steps_on_the_callers_loop(url):
    async def main():
        async with AsyncClient(url) as client, Worker([greet], url=url):
            run = await client.start(greet(1), key="a")
            with pytest.raises(TimeoutError):
                await run.result(timeout=0.01)
            await run.send("more", 2)
            assert await run.result(30) == (3, id(asyncio.get_running_loop()))
            assert await client.list(state="completed") == [await client.get(greet, "a")] == [run]
            assert (await run.status()).key == "a"
            assert (await run.history())[-1].name == "loop_id"
            with pytest.raises(RunFinished):
                await run.send("more", 2)

    asyncio.run(main())


def test_waiting_for_many_results_holds_no_threads_and_one_wait_can_be_cancelled(sqlite_url):
    async def main():
        async with AsyncClient(sqlite_url) as client, Worker([greet], url=sqlite_url):
            runs = await client.start_many(greet(number) for number in range(60))
            before = threading.active_count()
            dropped, *waits = [asyncio.create_task(run.result(30)) for run in [runs[0], *runs]]
            await runs[0].status()
            assert threading.active_count() < before + 10
            dropped.cancel()
            for run in runs:
                await run.send("more", 0)
            assert [number for number, _ in await asyncio.gather(*waits)] == list(range(60))

    asyncio.run(main())
