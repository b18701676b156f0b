"""A database that goes away and comes back costs no worker, no attempt and no effect."""

import resource
import sqlite3
from contextlib import closing

import psycopg
import pytest

from perdure import Client
from tests.faults import flows
from tests.faults.tour import PATIENCE, calls
from tests.support.postgres import fresh_schema
from tests.support.waiting import eventually

UNDISTURBED = [("pass_door", "completed", 1), ("send", "completed", 1), ("pay", "completed", 1)]

# The write in the middle of which the server is to stop.
MOMENTS = {
    "claim": "update on {0}.runs for each row when (old.state = 'queued' and new.state = 'running')",
    "commit": "update on {0}.calls for each row when (new.state = 'completed')",
    "takeover": "update on {0}.runs for each row when (old.state = 'running' and new.state = 'queued')",
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_postgres_stops_in_immediate_mode(moment, own_cluster, serve, ledger):
    with fresh_schema(own_cluster.url) as url, Client(url) as client:
        schema, lease = url.rpartition("=")[2], 1 if moment == "takeover" else 60
        runs = client.start_many((flows.paid_at_door("late") for _ in range(10)), key=lambda call: id(call))
        if moment == "takeover":
            lost = serve(url, lease)
            eventually(lambda: len(ledger.lines(door="late")) >= 10, PATIENCE)
            lost.kill()
        ledger.add(open="late")
        with closing(psycopg.connect(own_cluster.url, autocommit=True)) as admin:
            # The trigger holds that write for as long as this server process lives.
            admin.execute(f"""
                create function {schema}.hold() returns trigger language plpgsql as $$ begin
                  if pg_postmaster_start_time() < '{admin.execute("select now()").fetchone()[0]}' then
                    perform pg_sleep(600);
                  end if;
                  return null;
                end $$;
                create trigger hold after {MOMENTS[moment].format(schema)} execute function {schema}.hold()
            """)
            worker = serve(url, lease)
            held = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
            eventually(lambda: admin.execute(held).fetchall(), PATIENCE)
        own_cluster.stop("immediate")
        try:
            eventually(lambda: "try again" in worker.log(), PATIENCE)
        finally:
            own_cluster.start()

        assert [run.result(PATIENCE) for run in runs] == [1] * 10
        for run in runs:
            assert len(ledger.lines(run=run.key, step="send")) == 1
            if moment != "takeover":
                assert calls(run) == UNDISTURBED
        assert worker.stop() == 0


def test_sqlite_is_locked_for_longer_than_a_lease_and_a_busy_timeout(sqlite_url, serve, ledger):
    with Client(sqlite_url) as client:
        run = client.start(flows.paid_at_door("late"))
        worker = serve(sqlite_url, lease=2)
        eventually(lambda: ledger.lines(door="late"), PATIENCE)
        with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"), timeout=60)) as connection:
            connection.execute("begin immediate")
            ledger.add(open="late")
            eventually(lambda: "heartbeat failed" in worker.log(), PATIENCE)
            assert run.status().state == "running"
            assert not ledger.lines(step="send")
        assert run.result(PATIENCE) == 1
        assert calls(run) == UNDISTURBED


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a process that is running")
def test_sqlite_cannot_grow_for_a_while(sqlite_url, serve, ledger):
    with Client(sqlite_url) as client:
        run = client.start(flows.paid_at_door("late"))
        worker = serve(sqlite_url)
        eventually(lambda: ledger.lines(door="late"), PATIENCE)
        # Room for the worker's log and the ledger, and less than the write-ahead log already takes.
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (50_000, unlimited[1]))
        ledger.add(open="late")
        eventually(lambda: "Could not commit" in worker.log(), PATIENCE)
        assert not ledger.lines(step="send")
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, unlimited)
        assert run.result(PATIENCE) == 1
        assert calls(run) == UNDISTURBED
