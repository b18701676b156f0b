"""The commands that look at many things at once: `list`, `stats` and `workers`."""

from __future__ import annotations

from itertools import islice
from typing import Annotated, Any, get_args

import typer

from perdure._cli import finding
from perdure._cli.finding import Filters, connected, serves
from perdure._cli.inputs import AsJson, Db
from perdure._cli.terminal import counted, cut, emit, note, roughly, say, table, when
from perdure._model.limits import PRIORITY
from perdure._model.records import State
from perdure._model.times import SECOND, as_datetime, maybe_datetime
from perdure._store import leases, overview, reading
from perdure._store.overview import Brief, Count


def list_runs(
    state: finding.States = None,
    workflow: finding.Workflow = None,
    key: finding.Key = None,
    reason: finding.Reason = None,
    since: finding.Since = None,
    before: finding.Before = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, max=PRIORITY, help="How many.")] = 50,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    filters = Filters(state, workflow, key, reason, since, before)
    with connected(db) as (database, _):
        runs = list(islice(filters.runs(database), limit + 1))
    print_runs(runs[:limit], as_json)
    if len(runs) > limit:
        note(f"These are the newest {limit:,}. For more, raise --limit or add filters.")
    elif not runs and not as_json:
        note("No run matches." if filters else f"There are no runs in {database.shown}.")


def print_runs(runs: list[Brief], as_json: bool) -> None:
    if as_json:
        emit([_with_times(run._asdict()) for run in runs])
    elif runs:
        rows = []
        for run in runs:
            detail = ": ".join(filter(None, (run.reason if run.state == "stalled" else None, run.detail)))
            started = when(as_datetime(run.created_at))
            rows.append((run.id, run.workflow, run.key and cut(run.key, 40), run.state, started, cut(detail, 80)))
        table(rows, ("ID", "WORKFLOW", "KEY", "STATE", "STARTED", "DETAIL"))


def _with_times(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: maybe_datetime(value) if name.endswith("_at") else value for name, value in fields.items()}


def stats(
    cap: Annotated[int, typer.Option(metavar="N", min=1, max=PRIORITY, help="Where each count stops.")] = 10_000,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Count runs by workflow and state, and say what needs a person or a worker."""
    with connected(db) as (database, _):
        counts, stalls, ready, live = database.patiently(
            lambda session: (
                overview.counts(session, cap),
                overview.stall_counts(session, cap),
                overview.ready_counts(session, cap),
                leases.live(session),
            )
        )
    states = get_args(State)
    workflows = {
        name: {state: counts.get((state, name), Count()) for state in states}
        for name in sorted({name for _, name in counts})
    }
    total = {state: sum((row[state] for row in workflows.values()), Count()) for state in states}
    stalled = [{"workflow": name, "reason": reason, "runs": count} for (reason, name), count in stalls.items()]
    unserved = [
        {"workflow": name, "queue": queue, "runs": count}
        for (queue, name), count in ready.items()
        if not serves(live, name, queue)
    ]
    if as_json:
        return emit(
            {"workflows": workflows, "total": total, "stalled": stalled, "unserved": unserved, "workers": len(live)}
        )
    rows = [(name, *row.values()) for name, row in (*workflows.items(), ("(all)", total))]
    table(rows, ("WORKFLOW", *map(str.upper, states)))
    if any(count.capped for count in total.values()):
        say(f"A count with + stopped at {cap:,} for a workflow and state. Raise --cap to count further.")
    for title, found in (("Stalled, and in need of a person", stalled), ("Ready, with no live worker", unserved)):
        if found:
            say()
            say(title, bold=True)
            table([list(each.values()) for each in found], [name.upper() for name in found[0]], "  ")
    say()
    say(f"{counted(len(live), 'live worker')}.")


def workers(db: Db = None, as_json: AsJson = False) -> None:
    """List the workers whose leases hold."""
    with connected(db) as (database, _):
        now, live = database.patiently(lambda session: (reading.now(session), leases.live(session)))
    if as_json:
        shown = [{**worker._asdict(), "lease": worker.lease / SECOND} for worker in live]
        return emit([fields.pop("info") | _with_times(fields) for fields in shown])
    if not live:
        return note("No worker is alive. Start one with `perdure worker TARGET`.")
    rows = [
        (
            id,
            "stopping" if info["stopping"] else "working",
            roughly(now - started_at),
            f"{roughly(now - seen_at)} ago",
            f"{info['busy']}/{info['concurrency']}",
            info["held"],
            info["abandoned"],
            ",".join(info["queues"]),
            cut(",".join(info["workflows"]), 80),
        )
        for id, _, started_at, seen_at, info in live
    ]
    table(rows, ("ID", "STATE", "UP", "SEEN", "BUSY", "RUNS", "ABANDONED", "QUEUES", "WORKFLOWS"))
