"""The calls whose outcome only a person can supply."""

from __future__ import annotations

from typing import NamedTuple

from perdure._model.records import RunRow
from perdure._store import overview, reading
from perdure._store.database import Session
from perdure._store.overview import Brief, Count
from perdure.dashboard._presenters.calls import Call
from perdure.dashboard._presenters.run import open_calls, unresolved

REASONS = ("outcome_unknown", "unstorable_result")
_PAGE = 10


class UnknownPage(NamedTuple):
    runs: list[tuple[RunRow, list[Call]]]
    total: Count
    last: Brief | None  # of this page, if there is another


def present(session: Session, now: int, wanted: reading.Filter) -> UnknownPage:
    found = overview.newest(session, wanted, _PAGE + 1, REASONS)
    runs = reading.runs(session, [run.id for run in found[:_PAGE]])
    counts = [count for (reason, _), count in overview.stall_counts(session).items() if reason in REASONS]
    return UnknownPage(
        [(run, unresolved(open_calls(session, now, run), run)) for run in runs],
        sum(counts, Count()),
        found[_PAGE - 1] if len(found) > _PAGE else None,
    )
