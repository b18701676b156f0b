"""Workflows for real workers to be stopped and cancelled in."""

import asyncio
import os

from perdure import RetryPolicy, current, receive, sleep, step, workflow
from tests.support import ledger


@step.at_most_once
async def effect(label: str) -> None:
    ledger.add(run=current().run_id, label=label)


@workflow
async def errand() -> None:
    await effect("errand")
    await sleep(0.03)


@workflow
async def endless(with_children: bool) -> None:
    await effect("began")
    try:
        while True:
            await (errand() if with_children else effect("lap"))
            await sleep(0.2)
    finally:
        await effect("cleaned up")


@step.at_most_once
async def until_asked_to_stop() -> None:
    ledger.add(began=current().run_id)
    while not current().stop_requested:
        await asyncio.sleep(0.01)


@step.idempotent(retry=RetryPolicy(base=3600, cap=3600))
async def refused() -> None:
    raise ConnectionError


@workflow
async def mid_step() -> int:
    await until_asked_to_stop()
    return await process_id()


@step.idempotent
async def process_id() -> int:
    return os.getpid()


@workflow
async def mid_backoff() -> int:
    backing_off = asyncio.create_task(refused())
    await receive("enough")
    backing_off.cancel()
    return await process_id()
