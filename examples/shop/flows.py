"""A checkout: price the order, charge for it once, and send one receipt.

SHOP_PROVIDER_URL=http://127.0.0.1:PORT perdure worker examples.shop.flows:worker
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from perdure import (
    AUTO,
    Done,
    Fail,
    NotDone,
    RetryPolicy,
    StepTimeout,
    Timeout,
    Worker,
    context,
    current,
    resource,
    step,
    workflow,
)

QUEUE = "shop"
PRICES = {"kettle": 3900, "teapot": 2400, "mug": 850}  # in cents


@dataclass(frozen=True)
class Order:
    id: str
    item: str
    quantity: int = 1


@dataclass(frozen=True)
class Payment:
    id: str
    order: str
    amount: int


class Declined(Exception):
    """The provider refused the card."""


class RateLimited(Exception):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"try again in {seconds:g} s")
        self.seconds = seconds


# These leave an attempt in doubt: the request may or may not have arrived.
NO_ANSWER = RetryPolicy(retry_on=[httpx.TransportError, StepTimeout], max_attempts=8, base=0.2, cap=2)
TOO_FAST = RetryPolicy(retry_on=[RateLimited], max_attempts=10, retry_after=lambda error: error.seconds)


def accepted(response: httpx.Response) -> httpx.Response:
    """Turn the two refusals that prove that nothing happened into errors of their own."""
    if response.status_code == 402:
        raise Declined(response.json()["error"])
    if response.status_code == 429:
        raise RateLimited(float(response.headers["Retry-After"]))
    return response.raise_for_status()


@step.idempotent
def price(order: Order) -> int:
    """A step, so that a run keeps its price when the list changes."""
    return PRICES[order.item] * order.quantity


async def find_charge(order: Order, amount: int, idempotency_key: str) -> Done[Payment] | NotDone:
    # A lookup that finds nothing also voids the attempts so far, which is what makes NotDone true for good.
    query = {"key": idempotency_key, "attempt": current().attempt}
    response = await resource(httpx.AsyncClient).post("/charges/lookup", json=query)
    if response.status_code == 404:
        return NotDone()
    return Done(Payment(response.raise_for_status().json()["id"], order.id, amount))


@step.keyed(
    no_effect_on=[Declined, RateLimited],
    retry=[NO_ANSWER, TOO_FAST],
    timeout=Timeout(2, then="unknown"),
    reconcile=find_charge,
)
async def charge(order: Order, amount: int, idempotency_key: str = AUTO) -> Payment:
    headers = {"Idempotency-Key": idempotency_key, "Attempt": str(current().attempt)}
    body = {"order": order.id, "amount": amount}
    response = await resource(httpx.AsyncClient).post("/charges", json=body, headers=headers)
    return Payment(accepted(response).json()["id"], order.id, amount)


def find_receipt(payment: Payment) -> Done[None] | NotDone:
    query = {"order": payment.order, "attempt": current().attempt}
    response = resource(httpx.Client).post("/receipts/lookup", json=query)
    if response.status_code == 404:
        return NotDone()
    response.raise_for_status()
    return Done(None)


# The provider has no key for receipts, so one is sent again only once the last is known not to have gone out.
@step.at_most_once(
    no_effect_on=[RateLimited],
    retry=[NO_ANSWER, TOO_FAST],
    timeout=Timeout(2, then="unknown"),
    reconcile=find_receipt,
)
def email_receipt(payment: Payment) -> None:
    headers = {"Attempt": str(current().attempt)}
    accepted(resource(httpx.Client).post("/receipts", json={"order": payment.order}, headers=headers))


@workflow
async def checkout(order: Order) -> Payment:
    amount = await price(order)
    try:
        payment = await charge(order, amount)
    except Declined as error:
        raise Fail("The card was declined.") from error
    context["payment"] = payment.id
    await email_receipt(payment)
    return payment


@asynccontextmanager
async def connections() -> AsyncIterator[tuple[httpx.AsyncClient, httpx.Client]]:
    url = os.environ["SHOP_PROVIDER_URL"]
    # The provider is on loopback, so the shell's proxy settings do not apply.
    async with httpx.AsyncClient(base_url=url, timeout=10, trust_env=False) as for_async_steps:
        with httpx.Client(base_url=url, timeout=10, trust_env=False) as for_threads:
            yield for_async_steps, for_threads


worker = Worker([checkout], queues=[QUEUE], lifespan=connections)
