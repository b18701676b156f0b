"""A workflow whose first run holds back all its others."""

import asyncio

from perdure import Limit, step, workflow


@step.idempotent
async def hold() -> None:
    await asyncio.sleep(3600)


@workflow(limit=Limit(1))
async def one_at_a_time() -> None:
    await hold()
