"""A toy payment provider, so that the shop runs with no account anywhere. It declines more than 1,000.00."""

from typing import Annotated

from fastapi import Body, FastAPI, Header, HTTPException

app = FastAPI()
charges: dict[str, str] = {}


@app.post("/charges")
async def charge(cents: Annotated[int, Body(embed=True)], idempotency_key: Annotated[str, Header()]) -> dict[str, str]:
    if cents > 100_000:
        raise HTTPException(402)
    return {"id": charges.setdefault(idempotency_key, f"charge-{len(charges) + 1}")}
