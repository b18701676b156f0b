"""An order is charged, and then waits until the warehouse has shipped it."""

import httpx
from pydantic import BaseModel, PositiveInt

from perdure import AUTO, Rate, receive, resource, step, workflow


class Order(BaseModel):
    cents: PositiveInt


class Declined(Exception):
    pass


@step.keyed(no_effect_on=[Declined], limit=Rate(20))
async def charge(order: Order, idempotency_key: str = AUTO) -> str:
    payments = resource(httpx.AsyncClient)
    response = await payments.post("/charges", json=order.model_dump(), headers={"Idempotency-Key": idempotency_key})
    if response.status_code == 402:
        raise Declined
    return str(response.raise_for_status().json()["id"])


@workflow
async def purchase(order: Order) -> str:
    try:
        payment = await charge(order)
    except Declined:
        return "declined"
    parcel = await receive("shipped", str)
    return f"paid by {payment}, shipped as {parcel}"
