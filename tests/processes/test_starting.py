import asyncio
from contextlib import asynccontextmanager

import pytest

from perdure import Worker
from tests.processes import flows


def test_a_start_that_is_cancelled_leaves_no_worker_behind(sqlite_url):
    async def main():
        entered, left = asyncio.Event(), asyncio.Event()

        @asynccontextmanager
        async def never_ready():
            entered.set()
            try:
                yield await asyncio.Event().wait()
            finally:
                left.set()

        async def serve():
            async with Worker([flows.echo], url=sqlite_url, lifespan=never_ready):
                pytest.fail("it started")

        serving = asyncio.create_task(serve())
        await entered.wait()
        serving.cancel()
        await asyncio.wait_for(left.wait(), 10)

    asyncio.run(main())
