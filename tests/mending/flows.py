"""An agent that drafts, pays and announces. `made` is what the world has seen."""

import asyncio

from perdure import (
    AUTO,
    current,
    emit,
    receive,
    receive_request,
    repeat,
    rng,
    send,
    sleep,
    spawn,
    spawn_each,
    step,
    uuid4,
    workflow,
)  # fmt: skip
from perdure._store import relaying

made = []
drafts = []


@step.idempotent
def llm(prompt: str) -> str:
    made.append(("llm", prompt))
    emit(answer := drafts.pop(0) if drafts else prompt)
    return answer


@step.keyed
def pay(what: str, idempotency_key: str = AUTO) -> str:
    made.append(("pay", what, idempotency_key))
    return f"receipt {len(made)}"


@step.at_most_once
def mail(text: str) -> None:
    made.append(("mail", text))
    if text == "lost":
        raise OSError


@step.transactional
def book(connection, what: str) -> int:
    made.append(("book", what))
    return len(made)


def writes():
    return [each[:2] for each in made if each[0] != "llm"]


@workflow
async def agent() -> str:
    await llm("plan")
    draft = await llm("draft")
    if draft == "nothing":
        return draft
    receipt = await pay(draft)
    await book("order")
    await mail("done")
    return f"{await llm('summary')}: {receipt}"


@workflow
async def own_key() -> str:
    await llm("plan")
    return await pay("x", idempotency_key="order-7")


@workflow
async def doubtful() -> None:
    await llm("plan")
    await mail("lost")


@workflow
async def approved() -> list[int]:
    await llm("plan")
    return [await receive("vote", int) for _ in range(3)]


@workflow
async def patient() -> str:
    try:
        await sleep(1000)
    except asyncio.CancelledError:
        await mail("sorry")
        raise
    return "served"


@workflow
async def impatient() -> str:
    async with asyncio.timeout(60):
        answer = await llm("plan")
        await sleep(1)
    await sleep(3600)
    return answer


@workflow
async def part(name: str) -> str:
    return await pay(name)


@workflow
async def family() -> list[str | None]:
    await llm("plan")
    waited = await part("awaited")
    spawned = await spawn(part("spawned"))
    group = await spawn_each(part(name) for name in "ab")
    return [waited, await spawned, *[each.value async for each in group.results()]]


@workflow
async def waits_for_a_child() -> str:
    child = await spawn(approved(), key="child")
    await llm("plan")
    return str(await child)


@workflow
async def gives_up_on_a_child() -> str:
    try:
        async with asyncio.timeout(60):
            return str(await approved())
    except TimeoutError:
        return "gave up"


def cancel_by_force_while_it_cancels_its_child(sim, monkeypatch):
    """No worker has passed the cancellation on to the child yet."""
    with monkeypatch.context() as patch:
        patch.setattr(relaying, "cascade", lambda session: False)
        run = sim.start(gives_up_on_a_child())
        sim.advance(61)
    run.cancel(force=True)
    return run


@workflow
async def subscription() -> None:
    await llm("plan")
    await repeat(pay("month"), every=100)


@workflow
async def draws() -> list[str]:
    before = [str(uuid4()), str(rng().random()), current().run_id]
    await llm(" ".join(before))
    await llm("point")
    return [*before, str(uuid4()), current().run_id]


@workflow
async def talkative() -> None:
    await llm("plan")
    request = await receive_request("quote", int)
    request.reply(request.value + 1)
    await send(approved, "listener", "vote", 1)


ALL = [agent, own_key, doubtful, approved, patient, impatient, part, family, waits_for_a_child, subscription, draws]
ALL += [talkative, gives_up_on_a_child]
