"""Small steps, and views of a simulation, for the tests of long-lived runs."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

from perdure import context, step

START = datetime(2026, 1, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400


def at(seconds):
    return START + timedelta(seconds=seconds)


def elapsed(moment):
    return (moment - START).total_seconds()


def attempts(sim, step=None):
    """The attempts that began, of one step or of all."""
    pattern = ".*" if step is None else rf"(wait_until:|spawn_each:)?{step}([#@].*)?"
    return [each for each in sim.trace if each.kind == "attempt" and re.fullmatch(pattern, each.name)]


def attempted(sim):
    return [event.name for event in attempts(sim)]


def times(sim, step):
    return [elapsed(event.at) for event in attempts(sim, step)]


def states(run):
    return {entry.name: entry.state for entry in run.history()}


def entries(run, kind):
    return [entry for entry in run.history() if entry.kind == kind]


def note(value):
    """Record what a body saw. A replay rebuilds the list, so it shows the last pass."""
    context["notes"] = [*context.get("notes", []), value]


def notes(run):
    return run.status().context.get("notes", [])


@step.idempotent
async def read(value: int = 0, takes: float = 0) -> int:
    await asyncio.sleep(takes)
    return value


@step.at_most_once
async def write(value: int = 0, takes: float = 0) -> int:
    await asyncio.sleep(takes)
    return value


@step.at_most_once
async def undo() -> None:
    pass
