from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from examples.shop.provider import Fault, Provider
from tests.support.waiting import eventually


@pytest.fixture
def provider():
    with Provider(rates={}, slow=60) as running:
        yield running


@pytest.fixture
def http(provider):
    with httpx.Client(base_url=provider.url, timeout=30, trust_env=False) as client:
        yield client


def post(http, resource="charges", *, attempt=1, amount=5):
    headers = {"Idempotency-Key": "k", "Attempt": str(attempt)}
    return http.post(f"/{resource}", json={"order": "o", "amount": amount}, headers=headers)


def lookup(http, resource="charges", *, attempt=1):
    return http.post(f"/{resource}/lookup", json={"key": "k", "order": "o", "attempt": attempt})


def test_concurrent_requests_under_one_key_charge_once(provider, http):
    provider.script("o", *["slow_before"] * 8)
    with ThreadPoolExecutor(8) as pool:
        requests = [pool.submit(post, http) for _ in range(8)]
        eventually(lambda: len(provider.ledger()["requests"]) == 8)
        provider.release()
    [charge] = http.get("/ledger").json()["charges"]
    assert [request.result().json() for request in requests] == [charge] * 8


def test_another_payload_under_the_same_key_is_refused(provider, http):
    assert [post(http, amount=amount).status_code for amount in (5, 6)] == [200, 422]
    assert [charge["amount"] for charge in provider.ledger()["charges"]] == [5]


def test_a_rate_limit_passes_and_a_decline_stays(provider, http):
    provider.script("o", "rate_limit", "decline")
    limited = post(http)
    assert (limited.status_code, limited.headers["Retry-After"]) == (429, "1")
    assert [post(http).status_code for _ in range(2)] == [402, 402]
    assert (provider.ledger()["charges"], len(provider.ledger()["declines"])) == ([], 1)


def test_a_charged_key_is_never_declined_afterwards(provider, http):
    provider.script("o", "none", "decline")
    assert post(http).json() == post(http).json() == provider.ledger()["charges"][0]


@pytest.mark.parametrize("resource", ["charges", "receipts"])
@pytest.mark.parametrize(("fault", "effects", "status"), [("drop_before", 0, 404), ("drop_after", 1, 200)])
def test_a_lookup_tells_what_a_dropped_request_did(provider, http, resource, fault, effects, status):
    provider.script("o", fault, resource=resource)
    with pytest.raises(httpx.TransportError):
        post(http, resource)
    assert len(provider.ledger()[resource]) == effects
    assert lookup(http, resource).status_code == status


def test_a_lookup_finds_a_charge_whose_answer_is_slow(provider, http):
    provider.script("o", "slow_after")
    with ThreadPoolExecutor() as pool:
        request = pool.submit(post, http)
        [charge] = eventually(lambda: provider.ledger()["charges"])
        assert lookup(http).json() == charge
        assert not request.done()
        provider.release()
    assert request.result().json() == charge


@pytest.mark.parametrize("resource", ["charges", "receipts"])
def test_a_lookup_voids_the_attempt_in_flight_but_not_the_next(provider, http, resource):
    provider.script("o", "slow_before", resource=resource)
    with ThreadPoolExecutor() as pool:
        request = pool.submit(post, http, resource)
        eventually(lambda: provider.ledger()["requests"])
        assert lookup(http, resource).status_code == 404
        provider.release()
    assert request.result().status_code == 409
    assert provider.ledger()[resource] == []
    assert [post(http, resource, attempt=2).json()] == provider.ledger()[resource]


def test_a_stale_lookup_does_not_revive_a_voided_attempt(http):
    lookup(http, attempt=3)
    lookup(http, attempt=1)
    assert [post(http, attempt=attempt).status_code for attempt in (2, 3, 4)] == [409, 409, 200]


def test_receipts_are_not_deduplicated(http):
    assert post(http, "receipts").json()["id"] != post(http, "receipts").json()["id"]


@pytest.mark.parametrize("path", ["/charges", "/charges/lookup", "/charge/lookup"])
def test_a_bad_request_is_never_mistaken_for_not_found(provider, http, path):
    assert http.post(path, json={"order": "o"}).status_code == 400
    assert provider.ledger()["charges"] == []


def test_faults_follow_the_seed_and_not_the_order_of_arrival():
    def faults(seed, orders):
        provider = Provider(seed, slow=0)
        for order in orders:
            provider.submit("charges", f"k{order}", 1, {"order": order})
        return {request["order"]: request["fault"] for request in provider.ledger()["requests"]}

    orders = range(500)
    assert faults(1, orders) == faults(1, reversed(orders)) != faults(2, orders)
    assert set(faults(1, orders).values()) == set(Fault)
