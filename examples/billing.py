"""A subscription: charge each period, chase a declined payment, and stop when the customer leaves.

python -m examples.billing
"""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from perdure import AUTO, ReceiveTimeout, context, continue_as_new, now, receive, resource, step, workflow
from perdure.testing import Simulator

PERIOD = timedelta(days=30)
REMINDERS = [timedelta(days=3), timedelta(days=5), timedelta(days=7)]  # how long each gives the customer


class Declined(Exception):
    """The provider refused the card, so nothing was charged."""


@dataclass
class Gateway:
    """Stands in for a payment provider."""

    card_works: bool = True
    charges: dict[str, str] = field(default_factory=dict)

    def charge(self, what: str, key: str) -> None:
        if key not in self.charges:
            if not self.card_works:
                raise Declined
            self.charges[key] = what
            print(f"charged {what}")


@step.keyed(no_effect_on=[Declined])
def charge(customer: str, period: int, idempotency_key: str = AUTO) -> None:
    resource(Gateway).charge(f"{customer} for period {period}", idempotency_key)


@step.at_most_once
def email(customer: str, text: str) -> None:
    print(f"to {customer}: {text}")


async def webhook(within: timedelta) -> str | None:
    try:
        event: str = await receive("webhook", Literal["card_updated", "unsubscribed"], timeout=within)
    except ReceiveTimeout:
        return None
    return event


async def collect(customer: str, period: int) -> Literal["paid", "unsubscribed", "unpaid"]:
    for patience in [*REMINDERS, None]:
        try:
            await charge(customer, period)
            return "paid"
        except Declined:
            if patience is not None:
                context["standing"] = "past due"
                await email(customer, f"Your card was declined. We will try again in {patience.days} days.")
                if await webhook(patience) == "unsubscribed":
                    return "unsubscribed"
    return "unpaid"


@workflow
async def subscription(customer: str, period: int = 1) -> str:
    renews_at = now() + PERIOD
    outcome: str = await collect(customer, period)
    while outcome == "paid":
        context["standing"] = "paid"
        match await webhook(renews_at - now()):
            case None:  # a fresh history each period, so the run can last for years
                await continue_as_new(subscription(customer, period + 1))
            case "unsubscribed":
                outcome = "unsubscribed"
    context["standing"] = outcome
    await email(customer, "Your subscription has ended.")
    return outcome


def main() -> None:
    """Three months on a simulated clock. In production, a web handler makes the `send` calls."""
    gateway = Gateway()
    with Simulator([subscription], resources=[gateway]) as sim:
        run = sim.start(subscription("ann"), key="ann")
        sim.advance(timedelta(days=45))
        gateway.card_works = False
        sim.advance(timedelta(days=19))
        gateway.card_works = True
        for _ in range(2):  # providers redeliver, and the key drops the repeat
            run.send("webhook", "card_updated", key="evt_1")
        sim.advance(timedelta(days=10))
        run.send("webhook", "unsubscribed", key="evt_2")
        print(run.result())


if __name__ == "__main__":
    main()
