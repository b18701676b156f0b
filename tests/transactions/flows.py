import os
import signal
from typing import Any

from perdure import Limit, receive, step, workflow
from tests.support import ledger


@workflow
async def greet(name: str) -> str:
    return f"hello {name}"


@workflow(limit=Limit(1))
async def limited(name: str) -> str:
    return name


@workflow
async def listen() -> str:
    return await receive("word", str)


@step.transactional
def add_one(connection: Any, run: int, turn: int) -> None:
    connection.execute("update counter set n = n + 1")
    connection.execute(f"insert into turns values ({run * 1000 + turn})")
    ledger.add(pid=os.getpid(), run=run, turn=turn)
    if (run, turn) == (0, 2) and len(ledger.lines(run=0, turn=2)) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


@workflow
async def count(run: int, turns: int) -> None:
    for turn in range(turns):
        await add_one(run, turn)
