"""Noticing that the database may have lost commits, and agreeing on when work may go on.

The first heartbeat that finds the server on another timeline begins an incarnation. Each worker then puts back what
its journal holds, and reports. When all have, or their leases have run out, one of them settles it.
"""

from __future__ import annotations

from typing import NamedTuple

from pydantic_core import from_json, to_json

from perdure._store import jobs, leases, marks
from perdure._store.claiming import Scope
from perdure._store.database import Session
from perdure._store.ids import Ids


class Incarnation(NamedTuple):
    number: int
    token: str
    timeline: str
    began_at: int
    since: int  # no commit from before this time was lost
    lossless: int
    restored: int
    settled_at: int | None
    silent: str
    put_back: int
    marked: int

    def has_marked_for(self, worker: str) -> bool:
        return bool(self.restored) or worker in from_json(self.silent)


class Peer(NamedTuple):
    """A worker's row, as another has seen it."""

    id: str
    lease: int
    started_at: int
    info: str


class Observation(NamedTuple):
    """What a heartbeat finds."""

    incarnation: Incarnation
    now: int
    synchronous: int


class Report(NamedTuple):
    knew_all: bool  # its journal reached back far enough
    saw_loss: bool  # a heartbeat of its own is gone, or replication had ceased to be synchronous
    peers: list[Peer]  # those that had only just started, and whose rows may be gone


def newest(session: Session, limit: int = 1, after: int = 0) -> list[Incarnation]:
    return [Incarnation(*row) for row in session.run("incarnations.newest", limit=limit, after=after).rows]


def _current(session: Session) -> Incarnation:
    if found := newest(session):
        return found[0]
    session.run("incarnations.first")  # the tables have been emptied, as between tests
    return newest(session)[0]


def look(session: Session, ids: Ids) -> Observation:
    """Begin an incarnation if the server calls for one. Call it before the heartbeat, which overwrites `since`."""
    server = session.run("incarnations.server")
    last = _current(session)
    now, timeline, synchronous = server.rows[0]
    if last.timeline == timeline:
        return Observation(last, now, synchronous)
    beats = session.run("incarnations.last_heartbeat").rows
    since, lossless = beats[0] if beats else (last.began_at, 0)
    _begin(session, ids, last, timeline, since, lossless=lossless, restored=0)
    return Observation(newest(session)[0], now, synchronous)


def _begin(
    session: Session, ids: Ids, last: Incarnation, timeline: str, since: int, *, lossless: int, restored: int
) -> None:
    if last.settled_at is None:  # what that one lost has yet to be made up for
        since = min(since, last.since)
        lossless &= last.lossless
    row = {"number": last.number + 1, "token": ids.token(), "timeline": timeline, "since": since}
    session.run("incarnations.begin", lossless=lossless, restored=restored, **row)


def require(session: Session, token: str, *, unsettled: bool = False) -> None:
    """Have this transaction fail with `Recovering` unless the incarnation is current and, by default, settled."""
    session.require("incarnations.holds", token=token, unsettled=int(unsettled))


def note_loss(session: Session, incarnation: Incarnation, *, put_back: int = 0, marked: int = 0) -> None:
    session.run("incarnations.note_loss", number=incarnation.number, put_back=put_back, marked=marked)


def report(session: Session, incarnation: Incarnation, worker: str, told: Report) -> None:
    session.run("incarnations.enrol_lost", workers=told.peers, since=incarnation.since)
    session.run("incarnations.report", id=worker, token=incarnation.token, knew_all=int(told.knew_all))
    if told.saw_loss:
        note_loss(session, incarnation)


def try_to_settle(session: Session, number: int, in_touch: int) -> Incarnation:
    """`in_touch`: for how long the caller has reached the database. Others' silence counts only for that long."""
    session.run("incarnations.lock", number=number)
    server = session.run("incarnations.server")
    reports = session.run("incarnations.reports")
    (incarnation,) = newest(session)
    if incarnation.settled_at is not None:
        return incarnation
    now = server.rows[0][0]
    incomplete = {}
    gone = []
    for worker, lease, seen_at, info, reported_to, knew_all in reports.rows:
        if reported_to != incarnation.token:
            if now <= max(seen_at, incarnation.began_at) + lease or in_touch < lease:
                return incarnation
            gone.append(worker)
        # A worker whose very registration was lost is not listed, so it is given a lease to turn up in.
        if not incarnation.lossless and now <= incarnation.began_at + lease:
            return incarnation
        if reported_to != incarnation.token or not knew_all:
            incomplete[worker] = from_json(info)
    if incomplete and not incarnation.lossless:
        scopes = [Scope(info["queues"], info["workflows"], info.get("root")) for info in incomplete.values()]
        note_loss(session, incarnation, marked=marks.mark_all(session, scopes, incarnation.since, incarnation.began_at))
    if not incarnation.lossless and (unaware := jobs.without_offers(session)):
        note_loss(session, incarnation, marked=marks.mark(session, unaware, incarnation.since))
    if owed := marks.mark_owed(session, incarnation.since, incarnation.began_at):
        note_loss(session, incarnation, marked=owed)
    for worker in gone:
        leases.leave(session, worker)
    session.run("incarnations.settle", number=number, silent=to_json(list(incomplete)).decode())
    session.notify("work")
    return newest(session)[0]


def recover(session: Session, ids: Ids, since: int) -> Incarnation:
    """After a restore, of which no worker can tell: mark every open run, and forget the workers of the backup."""
    now, timeline, _ = session.run("incarnations.server").rows[0]
    _begin(session, ids, _current(session), timeline, since, lossless=0, restored=1)
    note_loss(session, newest(session)[0], marked=marks.mark_all(session, [None], since, now))
    for worker, *_ in session.run("incarnations.reports").rows:
        leases.leave(session, worker)
    return newest(session)[0]
