"""Workflows for real worker processes. The first attempt of each charge has its effect and then hangs."""

import os
import threading

from perdure import AUTO, current, step, workflow
from tests.support import ledger


def effect(name, **fields):
    ledger.add(name=name, order=current().key, pid=os.getpid(), **fields)


def hang_once():
    if current().attempt == 1:
        threading.Event().wait(60)


@step.at_most_once
def reserve() -> None:
    effect("reserve")


@step.idempotent
def idempotent(items: list[str]) -> str:
    effect("charge", items=items)
    hang_once()
    return "paid"


@step.keyed
def keyed(items: list[str], idempotency_key: str = AUTO) -> str:
    effect("charge", items=items, key=idempotency_key)
    hang_once()
    return "paid"


at_most_once = step.at_most_once(idempotent.fn, name="at_most_once")


@step.at_most_once
async def receipt(payment: str) -> None:
    effect("receipt", payment=payment)


@workflow
async def checkout(contract: str) -> str:
    await reserve()
    payment = await {"idempotent": idempotent, "keyed": keyed, "at_most_once": at_most_once}[contract](["a", "b"])
    await receipt(payment)
    return payment
