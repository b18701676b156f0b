"""A support agent: a model picks the next action, and a person approves each refund, however long that takes.

python -m examples.agent
"""

import time
from dataclasses import dataclass
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Literal

from perdure import Client, Fail, ReceiveTimeout, Worker, context, receive, step, workflow

MOST_TURNS = 10
PATIENCE = timedelta(days=3)


@dataclass
class Action:
    tool: Literal["look_up", "refund", "answer"]
    argument: str


@step.idempotent
async def think(transcript: list[str]) -> Action:
    """Stands in for a language model. Its replies are stored, so a restart never asks for one again."""
    if len(transcript) == 1:
        return Action("look_up", "order 1042")
    if "damaged" in transcript[-1]:
        return Action("refund", "order 1042")
    return Action("answer", f"We looked into it: {transcript[-1]}.")


@step.idempotent
async def look_up(order: str) -> str:
    return f"{order} arrived damaged"


@step.at_most_once
async def refund(order: str) -> str:
    return f"{order} was refunded"


@step.at_most_once
async def ask_reviewer(action: Action, event: str) -> None:
    print(f"May I {action.tool} {action.argument}? Send true or false as the event {event!r}.")


async def approved(action: Action, turn: int) -> bool:
    event = f"approval-{turn}"  # a name for each request, so that a late answer cannot approve a later one
    await ask_reviewer(action, event)
    context["awaiting"] = event
    try:
        return await receive(event, bool, timeout=PATIENCE)
    except ReceiveTimeout:
        return False
    finally:
        del context["awaiting"]


@workflow
async def support(request: str) -> str:
    transcript = [request]
    for turn in range(1, MOST_TURNS + 1):
        action = await think(transcript)
        if action.tool == "answer":
            return action.argument
        if action.tool == "look_up":
            transcript.append(await look_up(action.argument))
        elif await approved(action, turn):
            transcript.append(await refund(action.argument))
        else:
            transcript.append("the refund was not approved")
    raise Fail(f"No answer after {MOST_TURNS} turns.")


def main() -> None:
    with TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/agent.db"
        with Client(url) as client, Worker([support], url=url):
            run = client.start(support("My parcel is broken."))
            while not (event := run.status().context.get("awaiting")):
                time.sleep(0.05)
            print("The reviewer says yes.")
            run.send(event, True, by="reviewer")
            print(run.result())


if __name__ == "__main__":
    main()
