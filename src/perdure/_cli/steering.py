"""The commands that act on one run: `send`, `wake`, `resolve` and `unlock`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from perdure._cli.finding import RunName, connected, find, operator, warn_if_unserved
from perdure._cli.inputs import AsJson, Db, json_value
from perdure._cli.terminal import emit, say
from perdure._client.run import Run
from perdure._model.contracts import Done, NotDone
from perdure._model.errors import UsageError
from perdure._store.database import Database


def send(
    run: RunName,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The name that the body receives.")],
    value: Annotated[str, typer.Argument(metavar="JSON", help="JSON, @FILE, or - for standard input.")] = "null",
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="Drop it if it was sent before.")] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Send an event to a run."""
    given = json_value(value, "The event's value")
    with connected(db) as (database, client):
        found = find(database, client, run)
        sent = found.send(event, given, key=key, by=operator())
        text = f"Sent {event} to run {found.id}." if sent else f"Run {found.id} has had {event} with this key before."
        _report(database, found, as_json, text, sent=sent)


def wake(run: RunName, db: Db = None, as_json: AsJson = False) -> None:
    """Have a run check the conditions of its wait_until and repeat now."""
    with connected(db) as (database, client):
        found = find(database, client, run)
        found.wake(by=operator())
        _report(database, found, as_json, f"Woke run {found.id}.")


def resolve(
    run: RunName,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The call's name in the history, such as charge#2.")],
    done: Annotated[str | None, typer.Option(metavar="JSON", help="It happened, and this is its result.")] = None,
    not_done: Annotated[bool, typer.Option("--not-done", help="It did not happen, and no longer can.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Say what became of a call whose outcome is unknown."""
    if (done is not None) == not_done:
        raise UsageError(
            "Give either --done JSON or --not-done.\n"
            "--done JSON    it happened, and JSON is the step's result (null if it has none)\n"
            "--not-done     it did not happen and no longer can, so it is attempted again"
        )
    outcome = NotDone() if done is None else Done(json_value(done, "The value of --done"))
    with connected(db) as (database, client):
        found = find(database, client, run)
        found.resolve(step.strip(), outcome, by=operator())
        text = (
            f"Resolved {step} as not done. It gets a new attempt."
            if not_done
            else f"Resolved {step} as done. If the value does not fit the step's annotation, the run stalls again."
        )
        _report(database, found, as_json, text, step=step, done=not not_done)


def unlock(run: RunName, db: Db = None, as_json: AsJson = False) -> None:
    """Take a running run from its worker now. That worker is fenced, but its attempt may still be executing."""
    with connected(db) as (database, client):
        found = find(database, client, run)
        found.unlock(by=operator())
        _report(database, found, as_json, f"Unlocked run {found.id}. Its old worker may still be executing an attempt.")


def _report(db: Database, run: Run[Any], as_json: bool, text: str, **fields: object) -> None:
    emit({"id": run.id, **fields}) if as_json else say(text)
    warn_if_unserved(db, run.status())
