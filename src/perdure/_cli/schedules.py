"""`perdure schedules`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from perdure._cli.finding import connected
from perdure._cli.inputs import AsJson, Db, did_you_mean
from perdure._cli.terminal import emit, note, say, table, when
from perdure._client.client import Client
from perdure._model.errors import RunNotFound

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `perdure schedules` lists it.")]


@app.callback(invoke_without_command=True)
def _schedules(context: typer.Context, db: Db = None, as_json: AsJson = False) -> None:
    """List, pause, resume and trigger schedules."""
    if context.invoked_subcommand is None:
        list_schedules(db, as_json)
    else:  # options that come before the subcommand count for it too
        context.default_map = {context.invoked_subcommand: {"db": db, "as_json": as_json}}


@app.command("list")
def list_schedules(db: Db = None, as_json: AsJson = False) -> None:
    """List the schedules that workers have stored."""
    with connected(db) as (_, client):
        found = client.schedules()
    if as_json:
        return emit(found)
    if not found:
        return note("There are no schedules. A worker stores its own when it starts.")
    rows = []
    for each in found:
        times = "paused" if each.paused else when(each.next_at), when(each.last_at)
        rows.append((each.name, each.workflow, each.cron, each.tz, *times, each.last_run_id, each.missed, each.skipped))
    table(rows, ("NAME", "WORKFLOW", "CRON", "ZONE", "NEXT", "LAST", "LAST RUN", "MISSED", "SKIPPED"))


@app.command()
def pause(name: Name, db: Db = None, as_json: AsJson = False) -> None:
    """Start no runs until it is resumed."""
    with _holding(db, name) as client:
        client.pause_schedule(name)
    emit({"name": name, "paused": True}) if as_json else say(f"Paused {name}.")


@app.command()
def resume(name: Name, db: Db = None, as_json: AsJson = False) -> None:
    """Go on with its next tick. The ticks of the pause are not caught up."""
    with _holding(db, name) as client:
        client.resume_schedule(name)
    emit({"name": name, "paused": False}) if as_json else say(f"Resumed {name}.")


@app.command()
def trigger(name: Name, db: Db = None, as_json: AsJson = False) -> None:
    """Start a run now, paused or not, and print its id."""
    with _holding(db, name) as client:
        run = client.trigger_schedule(name)
        emit(run.status()) if as_json else say(run.id)


@contextmanager
def _holding(db: str | None, name: str) -> Iterator[Client]:
    with connected(db) as (_, client):
        try:
            yield client
        except RunNotFound as error:
            raise RunNotFound(f"{error}{did_you_mean(name, (each.name for each in client.schedules()))}") from None
