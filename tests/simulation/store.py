"""The real SQLite store in memory, behind a connection that fails, with triggers that note each write that commits."""

import sqlite3
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from perdure import DatabaseUnavailable
from perdure._store.sqlite import SQLite
from perdure._store.sqlite.session import SQLiteSession
from tests.simulation.loop import PROCESS
from tests.simulation.session import RememberingSession

_NUMBERS = count()


class CallWrite(NamedTuple):
    moment: int
    actor: str
    holder: str | None
    epoch: int
    run_id: str
    position: int
    name: str
    kind: str
    state: str
    input: str | None
    outcome: str | None


class RunWrite(NamedTuple):
    moment: int
    actor: str
    holder: str | None
    epoch: int  # before the write
    run_id: str
    before: str
    state: str
    reason: str | None
    detail: str | None
    transition: int  # made by a holder, as opposed to a claim, a takeover or an operator


_NOTE_CALL = """begin insert into call_writes
    select moment(), actor(), r.worker, r.epoch, new.run_id, new.position, new.name, new.kind, new.state, new.input,
    new.outcome from perdure_runs r where r.id = new.run_id; end"""
_NOTE_MARK = """begin insert into start_marks select moment(), r.id, new.name, r.paused
    or exists (select 1 from perdure_pauses p where p.workflow in (r.workflow, '') and p.queue in (r.queue, ''))
    from perdure_runs r where r.id = new.run_id; end"""
_SCHEMA = [
    f"create table call_writes ({', '.join(CallWrite._fields)})",
    f"create table run_writes ({', '.join(RunWrite._fields)})",
    "create table job_ends (moment, actor, worker, run_id, name, attempt, epoch)",
    """create trigger job_ended after update of ended on perdure_jobs when new.ended > old.ended
    and old.worker is not null begin
    insert into job_ends values (moment(), actor(), old.worker, old.run_id, old.name, old.attempt, old.epoch); end""",
    "create table bookings (call, receipt)",
    "create table pruned_runs (id, state, parent_state)",
    "create table pruned_events (body)",
    """create trigger run_pruned before delete on perdure_runs begin insert into pruned_runs values
    (old.id, old.state, (select state from perdure_runs where id = old.parent_id and not old.detached)); end""",
    """create trigger event_pruned before delete on perdure_messages when old.kind = 'event' and old.state = 'new'
    and actor() = 'operator' begin insert into pruned_events values (old.body); end""",
    "create table start_marks (moment, run_id, name, paused)",
    f"create trigger first_marked after insert on perdure_calls when new.state = 'running' {_NOTE_MARK}",
    f"""create trigger marked after update on perdure_calls
    when new.state = 'running' and (old.state <> 'running' or old.name <> new.name or old.rev >> 32 <> new.rev >> 32)
    {_NOTE_MARK}""",
    f"create trigger call_added after insert on perdure_calls {_NOTE_CALL}",
    f"create trigger call_changed after update on perdure_calls {_NOTE_CALL}",
    """create trigger run_changed after update of state, rev on perdure_runs begin insert into run_writes values
    (moment(), actor(), old.worker, old.epoch, old.id, old.state, new.state, new.reason, new.detail,
    old.rev <> new.rev); end""",
]


class Store(SQLite):
    """One serves many schedules in turn: emptying it is far cheaper than preparing every statement anew."""

    world = None
    timeline = 1  # as PostgreSQL's, which a promotion raises
    synchronous = False
    actor = None  # the worker or the operator whose work is being done; None for the judge, who meets no faults

    def __init__(self):
        super().__init__(Path(f"/simulated-{next(_NUMBERS)}"), clock=lambda: self.world.now() if self.world else 0)
        self.dialect.words |= {"timeline": "timeline()", "synchronous": "synchronous()"}
        self._lent = self._connect()
        self.upgrade(SQLiteSession(self._lent, self.dialect))
        self._lent.executescript(";".join(_SCHEMA))
        self.ready = True
        self._replica = sqlite3.connect(":memory:")
        self._lent.backup(schema := self._connect(":memory:"))
        self._session = RememberingSession(self._connect(), self.dialect, schema)
        # Triggers keep the text index, whose own tables must not be touched.
        others = "name not like '%formats' and name not like '%trigrams%'"
        self._tables = self.select(f"select name from sqlite_master where type = 'table' and {others} order by rowid")

    def _connect(self, uri=None):
        uri = uri or f"file:{self.path}?vfs=memdb"
        connection = sqlite3.connect(
            uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=999
        )
        connection.execute("pragma temp_store = memory")
        connection.create_function("moment", 0, lambda: self.world.ledger.moment())
        connection.create_function("actor", 0, lambda: self.actor and self.actor.id)
        connection.create_function("timeline", 0, lambda: str(self.timeline))
        connection.create_function("synchronous", 0, lambda: self.synchronous)
        return connection

    def close(self):
        for each in (self._session, self._lent, self._replica):
            each.close()

    def serve(self, world):
        self.world, self.actor = world, None
        self.timeline = 1
        self.synchronous = False
        self.write(lambda session: [session.execute(f"delete from {table}") for (table,) in self._tables])

    def replicate(self):
        self._lent.backup(self._replica)

    def fall_back(self):
        """Lose all that was committed since `replicate`."""
        ((version,),) = self._lent.execute("pragma schema_version")
        self._replica.backup(self._lent)
        self._lent.execute(f"pragma schema_version = {version}")  # or every statement would be prepared again
        self._session.forget()

    def select(self, query):
        return self.acting(None, lambda: self.read(lambda session: session.execute(query).rows))

    def acting(self, actor, work):
        before, self.actor = self.actor, actor
        try:
            return work()
        finally:
            self.actor = before

    @contextmanager
    def session(self, *, write):
        actor, session = self.actor, self._session
        self._reach(actor)
        try:
            yield session
            self._fail(actor, "failed commit" if write else "failed read")
            topics = session.commit()
        except BaseException:
            session.roll_back()
            raise
        for topic, hint in self._file.listeners if topics else ():
            if topic in topics:
                hint()
        if write:
            self._reply(actor)

    @contextmanager
    def lend(self):
        self._reach(actor := PROCESS.get())
        try:
            with super().lend(self._lent) as lent:
                yield lent
                self._fail(actor, "failed commit")
        finally:
            self._session.forget()
        self._reply(actor)

    def _reach(self, actor):
        if actor is not None:
            self.world.faults.between_transactions(actor)
            if not actor.connected:
                raise DatabaseUnavailable("no route to the database")

    def _fail(self, actor, fault):
        if actor is not None and self.world.faults.strikes(fault):
            raise DatabaseUnavailable("the transaction failed")

    def _reply(self, actor):
        if actor is not None and self.world.faults.strikes("lost reply"):
            raise DatabaseUnavailable("the reply was lost")
        if actor is not None and self.world.faults.cuts_off(actor):
            raise DatabaseUnavailable("the reply was lost, and so is the route")

    def patiently(self, work, *, write=False):
        """As a client repeats a request, without the real pauses. Workers move on in those, so a repeat comes late."""
        while True:
            try:
                return (self.write if write else self.read)(work)
            except DatabaseUnavailable as error:
                if "reply" in str(error):
                    repeat = partial(self.world.operator.do, partial(self.patiently, work, write=True))
                    self.world.later(self.world.rng.random() / 2, repeat)
