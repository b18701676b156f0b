"""A worker's part after a failover: put back what the database lost, wait for the others, and check its own claims."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator
from functools import partial
from itertools import islice
from typing import Any

from perdure._model.errors import DatabaseUnavailable
from perdure._model.times import SECOND, as_datetime
from perdure._store import incarnations, jobs, leases, marks, reading, restoring
from perdure._store.committing import Transition
from perdure._store.database import Database, Session
from perdure._store.incarnations import Incarnation, Observation, Peer, Report
from perdure._worker.claims import Claims
from perdure._worker.guard import Guard
from perdure._worker.jobs import Jobs
from perdure._worker.lease import Lease
from perdure._worker.services import Services

log = logging.getLogger("perdure.worker")

_MARGIN = SECOND  # for the error in a worker's reading of the database's clock
_PAUSE = 0.1  # seconds between two looks at what the other workers have done
_RUNS = 500  # in one transaction
_PEERS = 1000

Steps = Generator[Callable[[Session], Any] | None, Any, Any]
"""Yields a transaction, and is sent its result; or None, to pause."""

_Marking = Callable[[Session, Incarnation], None]


class Recovery:
    def __init__(
        self,
        db: Database,
        guard: Guard,
        services: Services,
        lease: Lease,
        claims: Claims,
        taken: Jobs,
        is_writing: Callable[[], bool],
    ) -> None:
        self._db = db
        self._guard = guard
        self._services = services
        self._lease = lease
        self._journal = claims.journal
        self._claims = claims
        self._taken = taken
        self._is_writing = is_writing
        self._closed = False
        # These belong to the heartbeat.
        self._seen: Incarnation | None = None
        self._left_behind: set[str] = set()  # the tokens of earlier incarnations
        self._beat_at = 0  # the last one before the incarnation changed
        self._asynchronous_at = 0
        self._peers: dict[str, Peer] = {}
        # These belong to the loop.
        self._joined: Incarnation | None = None
        self._steps: Steps | None = None
        self._put_back_at = 0  # when it last wrote its journal back, after which a stored transition proves nothing
        self._markings: dict[_Marking, int] = {}  # with the time of each

    def close(self) -> None:
        self._closed = True

    # On the heartbeat's thread

    def look(self, session: Session, renew: Callable[[Session], None]) -> Callable[[], None]:
        """The heartbeat's transaction. Returns what to do once that is committed."""
        observed = incarnations.look(session, self._db.ids)
        if observed.incarnation.token in self._left_behind:
            self._db.reconnect()
            raise DatabaseUnavailable(
                f"{self._db.shown} led to a server that another has replaced. If it is the primary again, stop the "
                "workers, run `perdure recover`, and start them."
            )
        renew(session)
        session.run("incarnations.note_replication", id=self._services.worker, synchronous=observed.synchronous)
        after = (self._beat_at or observed.now) - 5 * SECOND
        return partial(self._after_heartbeat, observed, session.run("incarnations.newcomers", after=after).rows)

    def _after_heartbeat(self, observed: Observation, newcomers: list[Any]) -> None:
        incarnation, seen = observed.incarnation, self._seen
        self._seen = incarnation
        if seen is None and incarnation.settled_at is not None:
            self._join(incarnation)
        elif seen is None or seen.token != incarnation.token:
            self._guard.closed = True
            self._left_behind |= {seen.token} if seen else set()
            self._services.host.loop.call_soon_threadsafe(self._begin, incarnation)
        if not self._guard.closed:
            self._beat_at = observed.now
            self._asynchronous_at = self._asynchronous_at if observed.synchronous else observed.now
            peers = self._peers | {row[0]: Peer(*row) for row in newcomers}
            self._peers = dict(list(peers.items())[-_PEERS:])

    # On the loop

    def _begin(self, incarnation: Incarnation) -> None:
        log.warning("The database has failed over or been restored. Nothing is started until all workers agree.")
        self._guard.closed = True
        self._steps = self._recover(incarnation)
        self._resume(self._steps, incarnation, None)

    def _resume(self, steps: Steps, incarnation: Incarnation, result: Any) -> None:
        if self._closed or steps is not self._steps:  # a later incarnation has begun
            return
        try:
            work = steps.throw(result) if isinstance(result, Exception) else steps.send(result)
        except StopIteration:
            return
        except Exception:
            log.exception("The recovery failed, and is begun again.")
            self._services.host.loop.call_later(5, self._again, steps, incarnation)
            return
        if work is None:
            self._services.host.loop.call_later(_PAUSE, self._resume, steps, incarnation, None)
        else:
            self._transact(steps, incarnation, work)

    def _again(self, steps: Steps, incarnation: Incarnation) -> None:
        if steps is self._steps:
            self._begin(incarnation)

    def _transact(self, steps: Steps, incarnation: Incarnation, work: Callable[[Session], Any]) -> None:
        def guarded(session: Session) -> Any:
            incarnations.require(session, incarnation.token, unsettled=True)
            return work(session)

        def answered(result: Any) -> None:
            if isinstance(result, DatabaseUnavailable):
                self._services.host.loop.call_later(5 * _PAUSE, self._transact, steps, incarnation, work)
            else:
                self._resume(steps, incarnation, result)

        if not self._closed and steps is self._steps:
            self._services.host.store(partial(self._db.write, guarded), answered)

    def _recover(self, incarnation: Incarnation) -> Steps:
        # An answer may still come from the old primary, and the journal and the claims must know of it.
        while self._is_writing():
            yield None
        joined = self._joined
        later = yield partial(incarnations.newest, limit=100, after=joined.number if joined else 0)
        # Its own incarnation may have been lost too, and its number used again.
        later = later or (yield incarnations.newest)
        if joined is not None and (missed := [each for each in later if each.settled_at is not None]):
            yield from self._make_up_for(missed, later[0])
        if later[0].settled_at is None:
            yield from self._put_back_and_report(incarnation)
        incarnation = yield from self._wait_until_settled(incarnation)
        # The database may have lost the endings of attempts. Send them again, so that none is resolved as not done.
        endings = self._journal.late_since(incarnation.since - _MARGIN)
        worker, now = self._services.worker, self._services.clock.now()
        yield partial(restoring.report_endings, worker=worker, before=now, endings=endings)
        yield from self._finish_jobs(incarnation.since - _MARGIN)
        yield from self._check_claims(lossless=bool(incarnation.lossless))
        if self._seen is not None and self._seen.token == incarnation.token:
            self._join(incarnation)
            self._services.polling.request(sweep=True)
            _log_outcome(incarnation)

    def _mark(self, marking: _Marking, current: Incarnation) -> Steps:
        """Marks take the place of a part of the journal, so they are remembered in case they are lost in turn."""
        self._markings[marking] = yield reading.now
        yield lambda session: marking(session, current)

    def _mark_again(self, current: Incarnation, since: int) -> Steps:
        self._markings = {marking: at for marking, at in self._markings.items() if at >= since}
        for marking in list(self._markings):
            yield from self._mark(marking, current)

    def _make_up_for(self, missed: list[Incarnation], current: Incarnation) -> Steps:
        """The others have gone on without this worker, so its journal no longer fits. Its runs must be marked."""
        services, journal = self._services, self._journal
        for each in missed:
            could_be_lost = not each.lossless or self._saw_loss(each.since)
            if could_be_lost and journal.wrote_at >= each.since - _MARGIN and not each.has_marked_for(services.worker):
                yield from self._mark(partial(_mark_scope, services, each.since), current)
        since = min(each.since for each in missed) - _MARGIN
        journal.renew(since, (yield reading.now), but=set(journal.since(since)))

    def _saw_loss(self, since: int) -> bool:
        return self._beat_at > since or self._asynchronous_at >= since - _MARGIN

    def _put_back_and_report(self, incarnation: Incarnation) -> Steps:
        services, journal = self._services, self._journal
        since = incarnation.since - _MARGIN
        knew_all = journal.forgot_until < since
        # The last heartbeat is seconds before the loss, which on a busy worker is more than its journal holds.
        if not knew_all and self._put_back_at < incarnation.since and (first := journal.after_the_forgotten()):
            knew_all = yield partial(restoring.has, transition=first)
        self._put_back_at = yield reading.now
        tried: dict[str, list[Transition]] = {}
        try:
            yield from self._put_back_jobs(since)
            if self._went_on_without_others(incarnation):
                left = journal.since(since)
                knew_all = False
            else:
                left = tried = yield from self._put_back(incarnation, journal.since(since), since)
        except Exception:  # every worker waits for this one, so it must not try for ever
            log.exception("Could not put back what the database has lost, so this worker's runs will be marked.")
            left = journal.since(since)
            knew_all = False
        yield from self._mark_again(incarnation, since)
        given_up = (yield from self._give_up(incarnation, left, tried)) if left else set()
        journal.renew(since, (yield reading.now), but=given_up)
        peers = [peer for peer in self._peers.values() if peer.started_at > incarnation.since]
        told = Report(knew_all, self._saw_loss(incarnation.since), peers)
        yield partial(incarnations.report, incarnation=incarnation, worker=services.worker, told=told)

    def _give_up(
        self, incarnation: Incarnation, left: dict[str, list[Transition]], tried: dict[str, list[Transition]]
    ) -> Steps:
        """Mark the runs that are left. Returns them, but for those that have taken their transitions after all."""
        marking = partial(restoring.give_up, left=left, since=incarnation.since)

        def give_up(session: Session) -> set[str]:
            # Not a part of the marking, which may be repeated when the runs have gone on another way.
            cancelled = restoring.heed_cancellations(session, incarnation, tried)
            marking(session, incarnation)
            return left.keys() - cancelled

        self._markings[marking] = yield reading.now
        return (yield give_up)

    def _went_on_without_others(self, incarnation: Incarnation) -> bool:
        """Whether the end of the last recovery may be lost too, with its marks for a worker that stayed silent.

        That worker may yet put back its own history of the same runs, and the two must not be mixed.
        """
        last = self._joined
        if last is None or last.lossless or incarnation.lossless or last.silent == "[]":
            return False
        return (last.settled_at or 0) >= incarnation.since

    def _put_back_jobs(self, since: int) -> Steps:
        """Their start marks, so that nobody takes them again."""
        if known := self._journal.jobs_since(since):
            yield partial(jobs.put_back, started=[job for job, _ in known])

    def _finish_jobs(self, since: int) -> Steps:
        """Tell their runs once more how they ended. Those of which it no longer knows anything are lost."""
        for job, ending in self._journal.jobs_since(since):
            if ending is not None:
                yield partial(jobs.update, job=job, change=ending)
            yield partial(restoring.show_job, job=job, change=ending)
        running = {each.job.id for each in self._taken.running}
        yield partial(jobs.end_strays, worker=self._services.worker, running=running)

    def _put_back(self, incarnation: Incarnation, left: dict[str, list[Transition]], since: int) -> Steps:
        """Returns what could not be put back, since the worker that had the run before has not done its part."""
        host, worker = self._services.host, self._services.worker
        progressed_at = host.monotonic()
        while left and host.monotonic() < progressed_at + self._lease.seconds:
            runs = iter(left.items())
            left = {}
            made = False
            while some := dict(islice(runs, _RUNS)):
                progress = yield partial(
                    restoring.put_back, incarnation=incarnation, worker=worker, journal=some, born_after=since
                )
                left |= progress.left
                made |= progress.made
            if made:
                progressed_at = host.monotonic()
            elif left:
                yield None
        return left

    def _wait_until_settled(self, incarnation: Incarnation) -> Steps:
        while True:
            settle = partial(incarnations.try_to_settle, number=incarnation.number, in_touch=self._lease.in_touch())
            if (found := (yield settle)).settled_at is not None:
                return found
            yield None

    def _check_claims(self, *, lossless: bool) -> Steps:
        """An epoch that was lost is given out again, so a claim that the database does not know must never write."""
        claims = self._claims
        stored = yield partial(leases.held_by, worker=self._services.worker)
        claims.cache.clear()
        for claim in list(claims.held.values()):
            # Whether a transactional step's commit was lost is found out by the next holder, from its checkpoint.
            transacts = any(record.contract == "transactional" for record in claim.run.records)
            if stored.get(claim.row.id) != claim.row.epoch or (transacts and not lossless):
                claim.void()
            elif not lossless:
                claim.retire()
        if not lossless and claims.held:
            yield partial(restoring.outdate_mail, counts={id: c.run.mailbox.count for id, c in claims.held.items()})

    def _join(self, incarnation: Incarnation) -> None:
        self._joined = incarnation
        self._journal.is_on = bool(incarnation.timeline)
        self._guard.token = incarnation.token
        self._guard.closed = False


def _mark_scope(services: Services, since: int, session: Session, current: Incarnation) -> None:
    count = marks.mark_all(session, [services.settings.scope()], since, reading.now(session))
    incarnations.note_loss(session, current, marked=count)


def _log_outcome(incarnation: Incarnation) -> None:
    if incarnation.lossless:
        log.warning("The database lost nothing, and work goes on.")
        return
    log.warning(
        "The database may have lost commits made after %s. Workers put back %d transitions, and %d runs are marked. "
        "Work goes on. See: perdure recover",
        as_datetime(incarnation.since).isoformat(timespec="seconds"),
        incarnation.put_back,
        incarnation.marked,
    )
