"""What operators look at. No read here grows with the number of runs, and a count that stops early says so."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from perdure._model.records import Message, State
from perdure._store import reading
from perdure._store.database import Session

CAP = 1000  # runs that one count looks at
SHOWN = 20_000  # characters of a stored value; one more is read, to tell that it was cut
END = 2**62
_QUEUES = 100

CallRow = Sequence[Any]  # for `Record.from_row`; left undecoded, so that one bad row spoils no other


@dataclass(frozen=True)
class Count:
    """`sum(counts, Count())` is capped if any part is. As text it is `12`, or `1,000+`."""

    value: int = 0
    capped: bool = False

    @staticmethod
    def of(found: int, cap: int) -> Count:
        """From a query that stopped at `cap + 1`."""
        return Count(min(found, cap), found > cap)

    def __add__(self, other: Count) -> Count:
        return Count(self.value + other.value, self.capped or other.capped)

    def __bool__(self) -> bool:
        return self.value > 0

    def __str__(self) -> str:
        return f"{self.value:,}{'+' if self.capped else ''}"


class Brief(NamedTuple):
    """A run without its values, which may be large."""

    id: str
    workflow: str
    key: str | None
    queue: str
    state: State
    reason: str | None
    detail: str | None
    worker: str | None
    parent_id: str | None
    wake_at: int | None
    created_at: int
    changed_at: int
    finished_at: int | None


Counts = dict[tuple[str, str], Count]


def _counted(session: Session, query: str, lanes: list[tuple[str, str]], cap: int) -> Counts:
    rows = session.run(query, lanes=lanes, limit=cap + 1).rows
    return {(first, workflow): Count.of(found, cap) for first, workflow, found in rows if found}


def counts(session: Session, cap: int = CAP) -> Counts:
    """The runs of each state and workflow that has any, counted up to `cap` apiece."""
    return _counted(session, "overview.counts", reading.lanes(session), cap)


def _crossed(session: Session, firsts: Iterable[str], state: State) -> list[tuple[str, str]]:
    workflows = [workflow for _, workflow in reading.lanes(session, [state])]
    return [(first, workflow) for first in firsts for workflow in workflows]


def stall_counts(session: Session, cap: int = CAP) -> Counts:
    """The stalled runs of each reason and workflow."""
    reasons = [row[0] for row in session.run("overview.stall_reasons").rows]
    return _counted(session, "overview.stall_counts", _crossed(session, reasons, "stalled"), cap)


def ready_counts(session: Session, cap: int = CAP) -> Counts:
    """The runs of each queue and workflow that a worker could claim now."""
    queues = [row[0] for row in session.run("overview.ready_queues", limit=_QUEUES).rows]
    return _counted(session, "overview.ready_counts", _crossed(session, queues, "queued"), cap)


def briefs(session: Session, ids: list[str]) -> list[Brief]:
    """Those that exist, in the order of `ids`."""
    found = {row[0]: Brief(*row) for row in session.run("overview.briefs", ids=ids).rows}
    return [found[id] for id in ids if id in found]


def newest(session: Session, wanted: reading.Filter, limit: int, reasons: Sequence[str] = ()) -> list[Brief]:
    """The newest runs that match; with `reasons`, only those that are stalled for one of them."""
    if not reasons or wanted.key is not None:
        found = briefs(session, reading.newest(session, wanted, limit))
        return [run for run in found if not reasons or (run.state == "stalled" and run.reason in reasons)]
    lanes = [lane for lane in _crossed(session, reasons, "stalled") if wanted.workflow in (None, lane[1])]
    before, before_id = wanted.before
    rows = session.run(
        "overview.stall_page", lanes=lanes, since=wanted.since, before=before, before_id=before_id, limit=limit
    ).rows
    return briefs(session, [row[0] for row in rows])


def oldest(session: Session, lanes: list[tuple[str, str]], each: int, after: tuple[int, str] = (0, "")) -> list[Brief]:
    """The first runs of each state and workflow."""
    rows = session.run("overview.oldest", lanes=lanes, after=after[0], after_id=after[1], limit=each).rows
    return briefs(session, [row[0] for row in rows])


def errors(session: Session, ids: list[str]) -> dict[str, str | None]:
    """The last error of each of these runs, none of which has completed."""
    return dict(session.run("overview.errors", ids=ids).rows)


def finished_span(session: Session, since: int, limit: int) -> tuple[int | None, int]:
    """Of the last `limit` runs to end since then: when the first of them did, and how many they are."""
    first, count = session.run("overview.finished_span", since=since, limit=limit).rows[0]
    return first, count


def finished(session: Session, since: int, width: int, limit: int) -> dict[tuple[int, str], int]:
    """The last `limit` runs to end since then, counted by the number of their interval and by state."""
    rows = session.run("overview.finished", since=since, width=width, limit=limit).rows
    return {(interval, state): count for interval, state, count in rows}


def scheduled(session: Session, name: str, limit: int) -> list[Brief]:
    """The runs of a schedule's latest ticks, oldest first. Their keys end in a date, and `:` sorts after any digit."""
    rows = session.run("overview.with_key_between", first=f"{name}@0", last=f"{name}@:", limit=limit).rows
    return briefs(session, [row[0] for row in reversed(rows)])


def span(session: Session, run_id: str, lane: int) -> tuple[int, int]:
    """The first and the last position of a lane, or zeros."""
    first, last = session.run("overview_calls.span", run_id=run_id, lane=lane).rows[0]
    return first or 0, last or 0


def latest_calls(
    session: Session, lanes: list[tuple[str, int]], limit: int, last: int = END, size: int = SHOWN
) -> dict[tuple[str, int], list[CallRow]]:
    """Of each run and lane, the `limit` entries up to the position `last`, in their order."""
    found: dict[tuple[str, int], list[CallRow]] = defaultdict(list)
    for row in session.run("overview_calls.latest", lanes=lanes, limit=limit, last=last, size=size + 1).rows:
        found[row[0], row[1]].append(row[1:])
    return found


def open_calls(session: Session, ids: list[str], depth: int, limit: int, size: int = SHOWN) -> dict[str, list[CallRow]]:
    """Of each run, the calls among its last `depth` that are open or have failed."""
    found: dict[str, list[CallRow]] = defaultdict(list)
    runs = [(id,) for id in ids]
    for row in session.run("overview_calls.open", runs=runs, depth=depth, limit=limit, size=size + 1).rows:
        found[row[0]].append(row[1:])
    return found


def repeats(session: Session, after: tuple[int, str], limit: int) -> list[tuple[str, CallRow]]:
    """The repeats that go on, each with the id of its run. `after` is a position and such an id."""
    rows = session.run("overview_calls.repeats", position=after[0], run_id=after[1], limit=limit).rows
    return [(row[0], row[1:]) for row in rows]


def children(session: Session, parent: str, call: int, first: int, limit: int) -> list[tuple[int, Brief]]:
    """The children of a group from the ordinal `first` on, each with its ordinal."""
    rows = session.run("overview_calls.children", parent=parent, call=call, first=first, limit=limit).rows
    return list(zip([row[0] for row in rows], briefs(session, [row[1] for row in rows]), strict=True))


def child_states(session: Session, parent: str, call: int, cap: int = CAP) -> dict[str, int]:
    """How many of the first `cap` children of a group are in each state."""
    return dict(session.run("overview_calls.child_states", parent=parent, call=call, limit=cap).rows)


def open_children(session: Session, parent: str, call: int, cap: int) -> Count:
    return Count.of(
        session.run("overview_calls.open_children", parent=parent, call=call, limit=cap + 1).rows[0][0], cap
    )


def messages(session: Session, run_id: str, limit: int) -> list[Message]:
    """The latest that came from outside, newest first."""
    rows = session.run("overview_calls.messages", run_id=run_id, limit=limit, size=SHOWN + 1).rows
    return [Message(*row) for row in rows]
