"""The workflows that Perdure's jobs run."""

import asyncio
import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from perdure import AUTO, WorkflowCall, receive, sleep, spawn_each, step, workflow

keys_seen: set[str] = set()


@step.idempotent
async def add(n: int) -> int:
    return n + 1


@step.idempotent
def add_on_thread(n: int) -> int:
    return n + 1


@step.keyed
async def add_keyed(n: int, idempotency_key: str = AUTO) -> int:
    keys_seen.add(idempotency_key)
    return n + 1


@step.idempotent
async def add_slowly(n: int) -> int:
    await asyncio.sleep(0.05)
    return n + 1


@step.idempotent
async def process_id() -> int:
    return os.getpid()


@step.keyed
def sign(n: int, ledger: str, idempotency_key: str = AUTO) -> None:
    """Two runs for one child would sign with two keys; two attempts of one run sign with the same."""
    with open(ledger, "a") as file:
        file.write(f"{n} {idempotency_key}\n")


ADDERS = {"async": add, "def": add_on_thread, "keyed": add_keyed, "slow": add_slowly}


@workflow
async def chain(n: int, steps: int, kind: str = "async") -> int:
    for _ in range(steps):
        n = await ADDERS[kind](n)
    return n


@workflow
async def parent(size: int) -> int:
    group = await spawn_each(chain(n, 1) for n in range(size))
    return (await group.wait()).completed


@workflow
async def paused_chain(steps: int) -> int:
    n = 0
    for _ in range(steps):
        n = await add(n)
    await receive("go")
    return n


@workflow
async def sleeper() -> None:
    await sleep(timedelta(days=30))


@workflow
async def which_worker() -> int:
    return await process_id()


@workflow
async def signer(n: int, ledger: str) -> None:
    await sign(n, ledger)


@workflow
async def watched_parent(size: int, directory: str) -> int:
    """Leaves marks from its body, as no real workflow should, to show how far each pass got."""

    def children() -> Iterator[WorkflowCall[None]]:
        for n in range(size):
            if n == size // 2:
                Path(directory, "halfway").touch()
            yield signer(n, f"{directory}/ledger")

    group = await spawn_each(children())
    with Path(directory, "spawned").open("a") as passes:
        passes.write(".")
    return (await group.wait()).completed
