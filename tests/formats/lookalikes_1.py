"""Workflows that pass around a dict which looks like a tag. `lookalikes_1.sql` has the rows that format 1 wrote."""

import asyncio
import json

from perdure import Page, RetryPolicy, context, continue_as_new, receive, resource, spawn_each, step, workflow
from tests.formats.flows_1 import World

DECIMAL = {"$perdure": "decimal", "value": "1.10"}
VALUE = {"$perdure": "dict", "value": [DECIMAL, 'a "$perdure" or $perdure'], "$perdure by position": 1}
KEY = json.dumps(DECIMAL)


@step.idempotent
def echo(value):
    context["of the step"] = value
    return value


@step.idempotent
def pages(cursor: dict | None = None) -> Page[dict]:
    assert cursor in (None, VALUE)
    return Page([returning(VALUE)], None if cursor else VALUE)


@step.keyed(window=10**10, retry=RetryPolicy(base=1000, cap=1000, max_elapsed=10**10))
def charge(value: dict, idempotency_key: str) -> dict:
    world = resource(World)
    world.effects.append((idempotency_key, value))
    if not world.mended:
        raise ConnectionError("no reply")
    return value


@step.at_most_once
def unanswered():
    raise ConnectionError("no reply")


@workflow
async def returning(value):
    return value


@workflow
async def passing(value: dict, again: bool) -> list:
    if again:
        await continue_as_new(passing(value, False))
    context["of the body"] = value
    seen = [value, await echo(value), await returning(value), await receive("first")]
    seen += [each.value async for each in (await spawn_each(pages)).results()]
    seen += await asyncio.gather(receive("second"), charge(value, KEY), unanswered())
    return [*seen, context["of the body"], context["of the step"]]
