"""Putting back the transitions that a failover has lost, from the journal of the worker that made them.

A run may have passed through several workers in the time that was lost. A transition goes back only when the one
before it is there, so each worker puts back what it can, and tries the rest again after the others have had a turn.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple

from perdure._model import call_events as on
from perdure._model.records import FINISHED, Ending, Record, RunRow, StepRecord
from perdure._model.storage import as_stored
from perdure._model.transitions import apply
from perdure._store import (
    committing,
    groups,
    incarnations,
    mail,
    marks,
    permits,
    reading,
    relaying,
    sending,
    starting,
    steering,
    successors,
)
from perdure._store.committing import Transition
from perdure._store.database import Session
from perdure._store.incarnations import Incarnation
from perdure._store.jobs import Job, Update

_FENCE = 3  # the columns in front of a record's own, in the rows of a transition
_MERGED = 1000  # transitions of one run that go back as one


class _Standing(NamedTuple):
    epoch: int
    state: str
    worker: str | None
    undone: int | None  # it has been put back without the writes of a transactional step, and has not run since
    changed_at: int
    run_rev: int
    calls_rev: int

    @property
    def rev(self) -> int:
        """Of the last transition that the database has."""
        return max(self.run_rev, self.calls_rev)


class Progress(NamedTuple):
    left: dict[str, list[Transition]]  # by run, what the database still lacks
    made: bool


def put_back(
    session: Session, incarnation: Incarnation, worker: str, journal: Mapping[str, list[Transition]], born_after: int
) -> Progress:
    """One step for each run of `journal`. One that is gone, and older than `born_after`, was deleted on purpose."""
    too_late = _others_went_on(session, incarnation)
    standings = _standings(session, list(journal))
    absent = [own[0].run for id, own in journal.items() if id not in standings and own[0].run.created_at > born_after]
    if absent and not too_late:
        _insert_runs(session, absent)
        standings = _standings(session, list(journal))
    left = {run.id: journal[run.id] for run in absent}
    steps = []
    count = 0
    for run_id, standing in standings.items():
        missing = left[run_id] = _after(journal[run_id], standing.rev)
        if too_late:
            continue
        standing = _heed_cancellation(session, standing, journal[run_id])
        if standing.state == "cancelled":
            left[run_id] = []
        elif missing and _follows(missing[0], standing, worker):
            step = _next_step(session, missing, bool(standing.undone))
            if step is not None:
                steps.append(step)
                left[run_id] = _after(missing, step.transition.rev)
                count += len(missing) - len(left[run_id])
    if steps:
        _write(session, incarnation, worker, steps)
        incarnations.note_loss(session, incarnation, put_back=count)
    return Progress({run_id: own for run_id, own in left.items() if own}, bool(steps))


def heed_cancellations(session: Session, incarnation: Incarnation, left: Mapping[str, list[Transition]]) -> set[str]:
    """Of runs that `put_back` has left: a cancelled one would take no mark. Returns those that stay cancelled."""
    if _others_went_on(session, incarnation):
        return set()
    standings = _standings(session, list(left))
    return {
        run_id
        for run_id, standing in standings.items()
        if _heed_cancellation(session, standing, left[run_id]).state == "cancelled"
    }


def has(session: Session, transition: Transition) -> bool:
    standing = _standings(session, [transition.run.id]).get(transition.run.id)
    return standing is not None and standing.rev >= transition.rev


def give_up(session: Session, incarnation: Incarnation, left: Mapping[str, list[Transition]], since: int) -> None:
    """Mark the runs that would otherwise repeat the writes of these transitions, which were made after `since`."""
    stored = reading.existing(session, list(left))
    # One that is gone and had children passes their marks on, since it would make them again.
    runs = [
        own[0].run
        for id, own in left.items()
        if any(each.writes for each in own) or (id not in stored and _children(own))
    ]
    present = {run.id for run in runs} & stored
    absent = [run for run in runs if run.id not in present]
    ancestors = {id for run in absent for id in (run.parent_id, run.root_id) if id is not None}
    count = marks.mark(session, sorted(present | ancestors), since)
    marks.owe(session, sorted({run.id for run in runs} | ancestors))
    # A caller may have started a lost run again. The new run has other AUTO keys, so its keyed writes are not safe to
    # send either; `since=0` puts them past every window.
    namesakes = starting.by_keys(session, [(run.workflow, run.key) for run in absent if run.key is not None])
    count += marks.mark(session, sorted(run_id for run_id, _ in namesakes.values()), since=0)
    # The same holds after a rewind that may have been lost: the lost writes had the keys that it gave them.
    latest = (left[run_id][-1].run for run_id in sorted(present))
    marks.mark(session, [run.id for run in latest if run.read_notes().get("rekeyed_at", -1) >= since], 0)
    incarnations.note_loss(session, incarnation, marked=count)


def report_endings(session: Session, worker: str, before: int, endings: Iterable[tuple[str, str, Ending]]) -> None:
    """Late results of attempts that `worker` began before that time. Later ones may have their numbers and epochs."""
    for run_id, name, ending in endings:
        records = reading.named(session, run_id, name)
        own = (ending.number, ending.epoch, worker)
        if any(each[:3] == own and each.started_at <= before for record in records for each in record.attempts):
            mail.report_late(session, run_id, name, ending)


def show_job(session: Session, job: Job, change: Update | None) -> None:
    """A forced cancellation takes a job whose start mark was lost to have never begun. It must hide no write."""
    ending = change.report.late_end if change and change.report else None
    if job.contract == "idempotent" or (ending is not None and ending.end in ("not_started", "no_effect")):
        return
    run = mail.lock(session, job.run_id)
    if run is None or run.state != "cancelled" or job.start is None:
        return
    now = reading.now(session)
    for record in reading.named(session, run.id, job.name):
        untold = record.state == "cancelled" and record.delivered is None
        if untold and all(each.number < job.attempt for each in record.attempts):
            for event in (on.Reopened(now), on.Began(*job.start)):
                apply(record, event)
            number = record.attempts[-1].number
            _force(record, now, ending and ending._replace(number=number))
            _save_forced(session, run.id, [(run.id, run.epoch, run.epoch << 32, *record.row())])


def outdate_mail(session: Session, counts: Mapping[str, int]) -> None:
    """Raise each run's count of messages past its holder's. The failover set ids back, so it must read them anew."""
    session.run("runs.lock", ids=list(counts))
    session.run("restoring.outdate_mail", runs=list(counts.items()))


def _standings(session: Session, run_ids: list[str]) -> dict[str, _Standing]:
    rows = session.run("restoring.standing", ids=run_ids).rows
    return {row[0]: _Standing._make(row[1:]) for row in rows}


def _others_went_on(session: Session, incarnation: Incarnation) -> bool:
    """They took this worker for silent, and marked its runs, whose epochs may by now belong to other claims.

    If not, the lock keeps them from doing so until this commits, since they could not mark a run that it inserts.
    """
    return session.run("incarnations.lock", number=incarnation.number).rows[0][0] is not None


def _after(transitions: list[Transition], rev: int) -> list[Transition]:
    return list(dropwhile(lambda each: each.rev <= rev, transitions))


def _children(transitions: list[Transition]) -> list[starting.NewRun]:
    return [child for each in transitions if each.related for child in each.related.children]


def _insert_runs(session: Session, runs: list[RunRow]) -> None:
    """Those whose start was lost. A child comes back with its parent's transition, which knows more about it.

    A fork stays lost: without the history that it was given, it would make its original's writes again.
    """
    runs = [run for run in runs if run.parent_id is None and "rekeyed_at" not in run.read_notes()]
    new = [
        starting.NewRun(
            run.id,
            run.seed,
            run.workflow,
            run.key,
            run.queue,
            run.priority,
            as_stored(run.input) or "",
            as_stored(run.notes),
            tags=run.tags,
        )
        for run in runs
    ]
    holders = starting.by_keys(session, [(run.workflow, run.key) for run in runs if run.key is not None])
    ended = {run.key: run for run in reading.runs(session, [id for id, _ in holders.values()]) if run.state in FINISHED}
    for each in sorted(new):
        last = ended.get(each.key)
        if last is not None and last.workflow == each.workflow:
            successors.append(session, ended.pop(each.key), each, successors.standing(session, last.id).terms)
    starting.insert(session, new)
    rows = [(run.id, run.created_at, 0, run.marked_since, run.marked_until) for run in runs]
    session.run("restoring.row", runs=rows)


def _heed_cancellation(session: Session, standing: _Standing, own: list[Transition]) -> _Standing:
    """The run may have been cancelled by somebody who could not see what is missing."""
    # The revisions of its calls prove nothing, since a later holder may have been the first to show its own.
    if standing.state != "cancelled" or not (missing := _after(own, standing.run_rev)):
        return standing
    if (standing.rev, standing.epoch) == (0, 1) and _reopen(session, missing[0].run.id):
        return standing._replace(epoch=0, state="queued")
    _show_in_history(session, missing)
    return standing


def _reopen(session: Session, run_id: str) -> bool:
    """It seemed never to have begun, so a cancellation ended it at once. Its body has to be told after all."""
    if not session.run("restoring.ask_to_cancel", id=run_id).count:
        return False
    session.run("restoring.reopen", id=run_id)
    return True


def _show_in_history(session: Session, transitions: list[Transition]) -> None:
    """An operator has ended the run by force. It stays ended, and hides no write."""
    now = reading.now(session)
    last = _merged(transitions)
    revs = {(lane, position): rev for lane, position, rev in session.run("restoring.revisions", id=last.run.id).rows}
    rows = []
    for row in last.calls:
        run_id, epoch, rev = row[:_FENCE]
        record = Record.from_row(row[_FENCE:])
        if revs.get((record.lane, record.position)) == rev:
            continue
        _force(record, now)
        stored = reading.named(session, run_id, record.name)
        if record.is_writer and _last_attempt([record]) > _last_attempt(stored):
            rev = (epoch + 1) << 32  # that of a cancellation which ended this very claim, and did not see the attempt
        # The cancellation may have seen more than the journal has, such as the start of a job.
        if record.state != "cancelled" or not stored:
            rows.append((run_id, epoch, rev, *record.row()))
    # Or else an operator's later answer would have a lower revision than these rows.
    session.run("restoring.pass_epoch", id=last.run.id, epoch=last.run.epoch)
    _save_forced(session, last.run.id, rows)
    if children := _children(transitions):  # their own writes have to be put back, and they may have to clean up
        starting.insert(session, children)
        groups.refuse_taken_keys(session, children)
        session.run("marks.inherit", ids=[child.id for child in children])
        session.run("joins.cascade", cascades=[(last.run.id, 0, relaying.EVERY_CALL)])


def _last_attempt(records: list[Record]) -> int:
    return max((each.number for record in records for each in record.attempts), default=0)


def _force(record: Record, now: int, late: Ending | None = None) -> None:
    if isinstance(record, StepRecord):
        record.job = None
    if record.state == "running":
        apply(record, on.Lost(now))
    if late is not None:
        apply(record, on.Late(late))
    if not record.settled and record.state != "unstorable":
        apply(record, on.Forced(now))


def _save_forced(session: Session, run_id: str, rows: list[tuple[Any, ...]]) -> None:
    session.run("calls.save", calls=rows, fences=None)
    records = map(Record.from_row, session.run("calls.unsettled", run_id=run_id).rows)
    doubted = [record.name for record in records if record.state == "unknown"]
    if doubted or mail.lock_existing(session, run_id).reason == "outcome_unknown":
        steering.note_doubts(session, run_id, doubted)


def _follows(transition: Transition, standing: _Standing, worker: str) -> bool:
    """Whether the database has all that came before it."""
    epoch = transition.run.epoch
    if transition.rev > (epoch << 32) + 1:
        return (standing.epoch, standing.rev) == (epoch, transition.rev - 1)
    if standing.state == "running":
        return (standing.epoch, standing.worker) == (epoch, worker)
    if standing.epoch != epoch - 1:
        return False
    # An epoch with no transition was raised from outside. An unlock or a mark since the loss would cover up a hole.
    return standing.rev >> 32 == standing.epoch or standing.changed_at <= transition.run.changed_at


class _Step(NamedTuple):
    transition: Transition
    undone: bool  # the database lacks the writes of a transactional step of this run


def _next_step(session: Session, missing: list[Transition], undone: bool) -> _Step | None:
    """None if the run cannot be put back any further."""
    length = 1
    while length < min(len(missing), _MERGED) and missing[length - 1].only_calls:
        if missing[length].rev != missing[length - 1].rev + 1:
            break
        length += 1
    transition = _merged(missing[:length])
    for index, row in enumerate(transition.calls):
        record = Record.from_row(row[_FENCE:])
        if _lost_its_writes(session, transition.run.id, record):
            assert isinstance(record, StepRecord)
            if record.kind != "step":
                return None  # a tick: its repeat goes on from there
            record.redo = "due"
            transition.calls[index] = (*row[:_FENCE], *record.row())
            undone = True
    if undone and transition.related is not None and transition.related.restart:
        return None  # the step has to be made again from the history that this would shed
    if (release := transition.release) is not None:
        if undone and release.state in FINISHED:
            release = release._replace(state="queued", reason=None, detail=None, outcome=None)
        # -1 matches no count of messages, so a run that is still open is left ready, and its next holder reads them.
        transition.release = release._replace(mail=-1, warm_token=None)
    return _Step(transition, undone)


def _merged(transitions: list[Transition]) -> Transition:
    """The last, with the latest row of each call in any of them."""
    calls: dict[Any, tuple[Any, ...]] = {row[_FENCE : _FENCE + 2]: row for each in transitions for row in each.calls}
    return replace(transitions[-1], calls=list(calls.values()))


def _lost_its_writes(session: Session, run_id: str, record: Record) -> bool:
    if record.contract != "transactional" or record.kind not in ("step", "tick") or record.state != "completed":
        return False
    assert isinstance(record, StepRecord)
    if record.settled_by is not None:
        return False
    return record.kind == "tick" or mail.checkpoint(session, run_id, record) is None


def _write(session: Session, incarnation: Incarnation, worker: str, steps: list[_Step]) -> None:
    claims = [
        (each.run.id, each.run.epoch, as_stored(each.run.input), incarnation.number if undone else None)
        for each, undone in steps
    ]
    session.run("restoring.claim", runs=claims, worker=worker)
    session.run("restoring.stop_following", ids=[claim[0] for claim in claims])
    consumed = [message for each, _ in steps if each.related for message, _ in each.related.messages]
    rows = [
        (each.run_id, each.token, each.kind, each.name, as_stored(each.body), each.sender, each.sent_at)
        for each in consumed
    ]
    session.run("restoring.messages", messages=rows)
    committing.write(session, [each for each, _ in steps])
    if restarted := [each.run.id for each, _ in steps if each.related and each.related.restart]:
        session.run("restoring.reject_answers", ids=restarted)
    # A permit that an attempt freed by itself is in no transition. An open run's next holder gives it back.
    permits.give_back(session, [each.run.id for each, _ in steps if each.release and each.release.state in FINISHED])
    sending.put_back(session, [message for each, _ in steps if each.related for message in each.related.sent])
