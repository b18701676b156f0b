"""The shop's steps on a real worker, with real threads and sockets, against scripted faults."""

import httpx
import pytest

from examples.shop.flows import Order, Payment, accepted, checkout, connections, email_receipt
from examples.shop.provider import Provider
from perdure import (
    AUTO,
    Client,
    RetryPolicy,
    RunFailed,
    Timeout,
    Worker,
    current,
    resource,
    step,
    workflow,
)
from tests.support.waiting import eventually

ORDER, PAYMENT = Order("o", "mug"), Payment("charge-1", "o", 850)


@step.keyed(timeout=Timeout(1, then="retry"), retry=RetryPolicy(max_attempts=2, base=0.01))
def charge_on_a_thread(idempotency_key: str = AUTO) -> Payment:
    headers = {"Idempotency-Key": idempotency_key, "Attempt": str(current().attempt)}
    response = resource(httpx.Client).post("/charges", json={"order": "o", "amount": 850}, headers=headers)
    return Payment(accepted(response).json()["id"], "o", 850)


@workflow
async def threaded_checkout() -> Payment:
    payment = await charge_on_a_thread()
    await email_receipt(payment)
    return payment


@pytest.fixture
def provider(monkeypatch):
    with Provider(rates={}, slow=60, retry_after=0) as running:
        monkeypatch.setenv("SHOP_PROVIDER_URL", running.url)
        yield running


@pytest.fixture
def client(url, provider):
    with Worker([checkout, threaded_checkout], url=url, lifespan=connections), Client(url) as client:
        yield client
        provider.release()


def entry(run, name):
    return next((each for each in run.history() if each.name == name), None)


def ends(run, name):
    return [attempt.end for attempt in getattr(entry(run, name), "attempt_log", ())]


def effects(provider):
    return len(provider.ledger()["charges"]), len(provider.ledger()["receipts"])


def requests(provider, resource):
    return [each for each in provider.ledger()["requests"] if each["resource"] == resource]


def test_a_retry_after_a_timeout_succeeds_and_the_late_thread_changes_nothing(client, provider):
    provider.script("o", "slow_before")
    run = client.start(threaded_checkout())
    eventually(lambda: effects(provider) == (1, 1))
    assert ends(run, "charge_on_a_thread") == ["timeout", "ok"]
    provider.release()
    assert run.result(30) == PAYMENT
    first, second = requests(provider, "charges")
    assert first["key"] == second["key"]
    assert effects(provider) == (1, 1)


def test_timeouts_that_use_up_the_budget_are_settled_by_their_late_results_once(client, provider):
    provider.script("o", "slow_after", "slow_after")
    run = client.start(threaded_checkout())
    eventually(lambda: ends(run, "charge_on_a_thread") == ["timeout", "timeout"])
    assert run.status().state == "running"
    assert effects(provider) == (1, 0)
    provider.release()
    assert run.result(30) == PAYMENT
    assert entry(run, "charge_on_a_thread").details["settled_by"] == "late result"
    assert (len(requests(provider, "charges")), effects(provider)) == (2, (1, 1))


def test_a_receipt_that_times_out_is_not_sent_again_while_its_thread_runs(client, provider):
    provider.script("o", "slow_before", resource="receipts")
    run = client.start(checkout(ORDER))
    eventually(lambda: ends(run, "email_receipt") == ["timeout"])
    assert effects(provider) == (1, 0)
    provider.release()
    assert run.result(30) == PAYMENT
    assert entry(run, "email_receipt").details["settled_by"] == "late result"
    assert (len(requests(provider, "receipts")), effects(provider)) == (1, (1, 1))


def test_a_charge_whose_answer_times_out_is_found_by_its_reconciler(client, provider):
    provider.script("o", "slow_after")
    run = client.start(checkout(ORDER))
    assert run.result(30) == PAYMENT
    assert (ends(run, "charge"), entry(run, "charge").details["settled_by"]) == (["timeout"], "reconciler")
    assert effects(provider) == (1, 1)


def test_a_charge_that_is_held_up_on_its_way_is_voided_and_made_again(client, provider):
    provider.script("o", "slow_before")
    run = client.start(checkout(ORDER))
    assert run.result(30) == PAYMENT
    assert ends(run, "charge") == ["timeout", "ok"]
    assert [each["attempt"] for each in requests(provider, "charges")] == [1, 2]
    assert effects(provider) == (1, 1)


def test_dropped_connections_and_rate_limits_end_in_one_charge_and_one_receipt(client, provider):
    provider.script("o", "rate_limit", "drop_after")
    provider.script("o", "rate_limit", "drop_before", "drop_after", resource="receipts")
    run = client.start(checkout(ORDER))
    assert run.result(30) == PAYMENT
    assert ends(run, "charge") == ["no_effect", "error", "ok"]
    assert ends(run, "email_receipt") == ["no_effect", "error", "error"]
    assert effects(provider) == (1, 1)


def test_a_decline_after_a_dropped_request_is_final_once_the_doubt_is_cleared(client, provider):
    provider.script("o", "drop_before", "decline")
    run = client.start(checkout(ORDER))
    with pytest.raises(RunFailed, match="declined"):
        run.result(30)
    assert (ends(run, "charge"), effects(provider)) == (["error", "no_effect"], (0, 0))
