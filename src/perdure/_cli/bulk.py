"""The commands that act on any number of runs: `retry` and `cancel`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from perdure._cli import finding
from perdure._cli.exits import Exit, complain
from perdure._cli.finding import Filters, connected, find, operator
from perdure._cli.inputs import AsJson, Db, DryRun
from perdure._cli.listing import print_runs
from perdure._cli.terminal import counted, emit, note, progress, say
from perdure._client.client import Client
from perdure._client.run import Run
from perdure._model.errors import InvalidState, RunNotFound, UsageError
from perdure._store import overview
from perdure._store.database import Database
from perdure._store.overview import Brief

RunNames = Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Ids or WORKFLOW:KEY; or use filters.")]

_LISTED = 20  # runs or refusals in text; --json has them all


def retry(
    runs: RunNames = None,
    accept_changes: Annotated[
        bool, typer.Option("--accept-changes", help="Go on though the code no longer matches the history.")
    ] = False,
    state: finding.States = None,
    workflow: finding.Workflow = None,
    key: finding.Key = None,
    reason: finding.Reason = None,
    since: finding.Since = None,
    before: finding.Before = None,
    dry_run: DryRun = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Give stalled or failed runs a fresh budget. Nothing that completed is repeated, and no doubt is cleared."""
    filters, by = Filters(state, workflow, key, reason, since, before), operator()
    with connected(db) as (database, client):
        chosen = _choose(database, client, runs, filters, ("stalled", "failed"))
        if doubted := [each.id for each in chosen if each.reason == "outcome_unknown"]:
            note(
                f"A retry never clears doubt. It only asks the step's reconciler again, if there is one, so "
                f"{counted(len(doubted), 'run')} with an unknown outcome may stall again. "
                f"`perdure show {doubted[0]}` gives the commands that resolve it."
            )
        if dry_run:
            return _preview(chosen, as_json)
        _apply(client, chosen, lambda run: run.retry(accept_changes, by=by), "Retried", as_json)


def cancel(
    runs: RunNames = None,
    force: Annotated[bool, typer.Option("--force", help="End the run now, and skip its body's clean-up.")] = False,
    state: finding.States = None,
    workflow: finding.Workflow = None,
    key: finding.Key = None,
    reason: finding.Reason = None,
    since: finding.Since = None,
    before: finding.Before = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before cancelling by filters.")] = False,
    dry_run: DryRun = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Cancel runs. A worker lets attempts end and the body clean up, unless --force is given."""
    filters, by = Filters(state, workflow, key, reason, since, before), operator()
    with connected(db) as (database, client):
        chosen = _choose(database, client, runs, filters, ("queued", "running", "waiting", "stalled"))
        if dry_run:
            return _preview(chosen, as_json)
        if filters and chosen and not yes:
            question = f"This would cancel {counted(len(chosen), 'run')}, which cannot be undone."
            if not sys.stdin.isatty():
                raise UsageError(f"{question} Add --yes to do it, or --dry-run to see which.")
            typer.confirm(f"{question} Go on?", abort=True, err=True)
        _apply(client, chosen, lambda run: run.cancel(force, by=by), "Cancelled" if force else "Cancelling", as_json)


def _choose(
    db: Database, client: Client, names: list[str] | None, filters: Filters, states: Sequence[str]
) -> list[Brief]:
    """All are chosen before any is touched, so a mistyped name changes nothing."""
    if bool(names) == bool(filters):
        raise UsageError("Either name the runs, or choose them with filters such as --workflow and --state.")
    ids = list(dict.fromkeys(find(db, client, name).id for name in names or ()))
    return db.patiently(lambda session: overview.briefs(session, ids)) if ids else list(filters.runs(db, states))


def _preview(chosen: list[Brief], as_json: bool) -> None:
    print_runs(chosen if as_json else chosen[:_LISTED], as_json)
    shown = f", of which these are the first {_LISTED}" if len(chosen) > _LISTED and not as_json else ""
    note(f"{counted(len(chosen), 'run')} chosen{shown}. Nothing was changed.")


def _apply(client: Client, chosen: list[Brief], action: Callable[[Run[Any]], None], verb: str, as_json: bool) -> None:
    done, refusals = 0, []
    try:
        with progress("Runs", len(chosen)) as advance:
            for each in chosen:
                try:
                    action(Run(client, each.id, each.workflow, each.key))
                    done += 1
                except (InvalidState, RunNotFound) as error:
                    refusals.append({"id": each.id, "error": str(error)})
                advance(done + len(refusals))
    finally:  # after Ctrl-C or an outage too, the operator must learn how far it got
        if as_json:
            emit({"done": done, "refused": len(refusals), "refusals": refusals})
        else:
            for refusal in refusals[:_LISTED]:
                complain(refusal["error"], "refused")
            say(f"{verb} {counted(done, 'run')}; {len(refusals):,} refused.")
    if refusals:
        raise typer.Exit(Exit.REFUSED)
