"""A run is marked if it may have made writes of which the database has lost all trace. Its writers begin in doubt."""

from __future__ import annotations

from collections.abc import Sequence

from perdure._store import jobs
from perdure._store.claiming import Scope
from perdure._store.database import Session

_STATES = ("queued", "running", "waiting", "stalled", "failed")
_AT_ONCE = 10_000
_OWED = -2  # the part of a signal that no join waits for. Nobody relays signals during a recovery.
_PATIENCE = 600  # seconds for a statement, since every open run of a large database may have to be looked at


def mark_all(session: Session, scopes: Sequence[Scope | None], since: int, noticed: int) -> int:
    """Mark the runs that workers of these scopes (None for any) could have advanced, and count them."""
    session.take_time(_PATIENCE)
    session.run("marks.cover_ticks", since=since)
    found: set[str] = set()
    for scope in scopes:
        served = scope._asdict() if scope else dict.fromkeys(Scope._fields)
        for state in _STATES:
            rows = session.run("marks.candidates", state=state, noticed=noticed, **served).rows
            found.update(run_id for (run_id,) in rows)
        if scope is not None:
            found.update(run_id for (run_id,) in session.run("jobs.in_scope", **served).rows)
    return mark(session, sorted(found), since)


def mark(session: Session, run_ids: list[str], since: int) -> int:
    """Whoever holds one of them, or has it warm, would not know of the mark, and so loses it."""
    count = 0
    for start in range(0, len(run_ids), _AT_ONCE):
        ids = run_ids[start : start + _AT_ONCE]
        count += session.run("marks.set", ids=ids, since=since).count
        session.run("runs.take_back", ids=ids, lost=0)
        # A writer's job that shows no start may have had one. Its run will offer it again only if that is safe.
        jobs.withdraw_writers(session, ids)
    session.notify("work")
    return count


def owe(session: Session, run_ids: list[str]) -> None:
    """These must have a mark when work goes on. Until then another worker may put one back, or the end of its mark."""
    session.run("joins.signal", signals=[(run_id, _OWED) for run_id in run_ids])


def mark_owed(session: Session, since: int, noticed: int) -> int:
    """A mark from before the loss was `noticed` does not cover it."""
    unmarked = [run_id for (run_id,) in session.run("marks.owed", part=_OWED, noticed=noticed).rows]
    session.run("marks.forget_owed", part=_OWED)
    return mark(session, unmarked, since) if unmarked else 0


def mark_ticks(session: Session, ticks: list[tuple[str, int]], *, live: bool) -> None:
    """Of these new runs, each with its tick, mark those that may have been made before, in commits that were lost."""
    session.run("marks.ticks", ticks=ticks, live=int(live))


def clear(session: Session, run_ids: list[str]) -> int:
    return session.run("marks.clear", ids=run_ids).count


def open_runs(session: Session, after: str = "", limit: int = _AT_ONCE) -> list[str]:
    return [run_id for (run_id,) in session.run("marks.open", after=after, limit=limit).rows]


def count_open(session: Session) -> int:
    count: int = session.run("marks.count_open").rows[0][0]
    return count
