"""Hold what the runs say against the provider's own ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from examples.shop.flows import PRICES, Order
from examples.shop.provider import Json
from perdure import Status


def faults(outcomes: Mapping[Order, Status], ledger: Mapping[str, list[Json]]) -> Iterator[str]:
    """An accepted order has one charge and one receipt, a declined one has neither, and there is no third kind."""
    charges = defaultdict(list)
    for entry in ledger["charges"]:
        charges[entry["order"]].append((entry["id"], entry["amount"]))
    receipts = Counter(entry["order"] for entry in ledger["receipts"])
    declined = {entry["order"] for entry in ledger["declines"]}
    for order, status in outcomes.items():
        if status.state == "completed":
            expected = [(status.result["id"], PRICES[order.item] * order.quantity)]
        elif status.state == "failed" and order.id in declined:
            expected = []
        else:
            yield f"{order.id} is {status.state}: {status.detail}"
            continue
        if charges[order.id] != expected:
            yield f"{order.id} should have the charges {expected}, and has {charges[order.id]}"
        if receipts[order.id] != len(expected):
            yield f"{order.id} has {receipts[order.id]} receipts for {len(expected)} payments"
