"""A worker whose own clock is SKEW seconds off."""

import asyncio
import os
import time
from datetime import datetime

from perdure import current, now, schedule, sleep, step, workflow
from tests.support import ledger

if skew := int(os.environ.get("SKEW", 0)):
    true_time, true_time_ns = time.time, time.time_ns
    time.time, time.time_ns = lambda: true_time() + skew, lambda: true_time_ns() + skew * 10**9


@step.at_most_once
async def record(tick: datetime) -> None:
    ledger.add(workflow=current().workflow, tick=tick.timestamp())


@workflow
async def every_second(tick: datetime) -> None:
    await record(tick)


@workflow
async def daily(tick: datetime) -> None:
    await record(tick)


@step.at_most_once
async def hold(seconds: float) -> int:
    await asyncio.sleep(seconds)
    return os.getpid()


@workflow
async def nap_and_hold() -> tuple[float, int]:
    before = now()
    await sleep(0.5)
    return (now() - before).total_seconds(), await hold(2.5)


seconds = schedule(every_second, cron="* * * * * *", overlap="allow", catch_up=100)
days = schedule(daily, cron="0 12 29 2 *", tz="America/New_York")
