"""One process with an API, a worker and the dashboard. docs/fastapi.md says how to run it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated

import httpx
from fastapi import Body, Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from perdure import AsyncClient, KeyConflict, RunFinished, RunNotFound, Worker
from perdure.dashboard import Dashboard

from . import payments
from .flows import Order, purchase

dashboard = Dashboard()  # signs in with PERDURE_DASHBOARD_USER and PERDURE_DASHBOARD_PASSWORD


def payments_client() -> httpx.AsyncClient:
    """The steps share it. For a real provider, leave the transport out and give its URL."""
    return httpx.AsyncClient(base_url="http://payments.test", transport=httpx.ASGITransport(payments.app))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, AsyncClient]]:
    with closing(dashboard):
        async with AsyncClient() as client, Worker([purchase], lifespan=payments_client):
            yield {"perdure": client}


async def perdure(request: Request) -> AsyncClient:
    client: AsyncClient = request.state.perdure
    return client


Perdure = Annotated[AsyncClient, Depends(perdure)]

app = FastAPI(lifespan=lifespan)
app.mount("/perdure", dashboard)


@app.put("/orders/{id}", status_code=202)
async def place(id: int, order: Order, client: Perdure) -> dict[str, str]:
    """A request that is sent twice finds the run of the first."""
    run = await client.start(purchase(order), key=id)
    return {"run": run.id}


@app.post("/orders/{id}/shipped", status_code=204)
async def shipped(id: int, parcel: Annotated[str, Body(embed=True, pattern=r"^\w{1,40}$")], client: Perdure) -> None:
    run = await client.get(purchase, id)
    await run.send("shipped", parcel, key=parcel)


@app.get("/orders/{id}")
async def show(id: int, client: Perdure) -> dict[str, str | None]:
    status = await (await client.get(purchase, id)).status()
    return {"state": status.state, "result": status.result}


@app.exception_handler(RunNotFound)
@app.exception_handler(KeyConflict)
@app.exception_handler(RunFinished)
async def refused(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, RunNotFound) else 409)
