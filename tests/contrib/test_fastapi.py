import importlib
import sys

import pytest
from fastapi.testclient import TestClient

from examples.fastapi_shop import payments
from tests.support.waiting import eventually


@pytest.fixture
def start_shop(url, monkeypatch):
    monkeypatch.setenv("PERDURE_DATABASE_URL", url)
    monkeypatch.setenv("PERDURE_DASHBOARD_USER", "ops")
    monkeypatch.setenv("PERDURE_DASHBOARD_PASSWORD", "secret")
    payments.charges.clear()

    def start_shop():
        sys.modules.pop("examples.fastapi_shop.app", None)  # its dashboard reads the environment on import
        return TestClient(importlib.import_module("examples.fastapi_shop.app").app)

    return start_shop


def wait_for(http, order, state):
    return eventually(lambda: (found := http.get(f"/orders/{order}").json())["state"] == state and found)["result"]


def test_an_order_is_charged_once_and_outlives_the_app(start_shop):
    with start_shop() as http:
        first, again = (http.put("/orders/1", json={"cents": 500}).json() for _ in range(2))
        assert first == again
        assert http.put("/orders/1", json={"cents": 600}).status_code == 409
        eventually(lambda: payments.charges)
    with start_shop() as http:
        assert http.post("/orders/1/shipped", json={"parcel": "P7"}).status_code == 204
        assert wait_for(http, 1, "completed") == "paid by charge-1, shipped as P7"
    assert len(payments.charges) == 1


def test_refusals_and_the_dashboard(start_shop):
    with start_shop() as http:
        run = http.put("/orders/2", json={"cents": 200_000}).json()["run"]
        assert wait_for(http, 2, "completed") == "declined"
        assert http.post("/orders/2/shipped", json={"parcel": "P7"}).status_code == 409
        assert http.get("/orders/3").status_code == 404
        assert http.get("/perdure/").status_code == 401
        assert "Declined" in http.get(f"/perdure/runs/{run}", auth=("ops", "secret")).text
