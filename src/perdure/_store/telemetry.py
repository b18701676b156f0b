"""What a scrape of the metrics reads. Its cost does not grow with the number of runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, get_args

from perdure._model.records import State
from perdure._store import overview
from perdure._store.database import Session

CAP = 10_000
_NONE = overview.Count()


class Gauges(NamedTuple):
    runs: dict[tuple[str, str], int]  # by workflow and state
    unknown: dict[str, int]  # by workflow
    waited: dict[str, int]  # by queue: the microseconds for which its oldest ready run has been ready


def gauges(session: Session, workflows: Iterable[str], queues: Iterable[str]) -> Gauges:
    """Of the whole database. The given workflows and queues are there even at zero, so their series have no gaps."""
    counts, stalls = overview.counts(session, CAP), overview.stall_counts(session, CAP)
    names = sorted({*workflows, *(name for _, name in counts)})
    waited = {queue: max(0, age) for queue, age in session.run("telemetry.ready_since").rows}
    return Gauges(
        {(name, state): counts.get((state, name), _NONE).value for name in names for state in get_args(State)},
        {name: stalls.get(("outcome_unknown", name), _NONE).value for name in names},
        dict.fromkeys(queues, 0) | waited,
    )
