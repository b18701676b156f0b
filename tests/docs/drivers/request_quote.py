"""A request starts a run, and the app's own worker finishes it. The provider of rates is a mock."""

from unittest.mock import patch

import httpx
import page
from fastapi.testclient import TestClient

from perdure import Client

rate = httpx.Response(200, text="1.25")
with patch.object(httpx.AsyncHTTPTransport, "handle_async_request", return_value=rate):
    with TestClient(page.app) as browser, Client() as client:
        assert client.get_by_id(browser.post("/quotes?currency=EUR").json()).result(30) == 1.25
