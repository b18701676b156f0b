"""Real servers: the primary dies, and a standby takes its place."""

from collections import Counter
from contextlib import ExitStack, closing

import psycopg
import pytest

from perdure import Client
from perdure._store import incarnations, restoring
from perdure._store.urls import open_database
from tests.recovery import flows
from tests.support.postgres import PostgresCluster, PostgresNotInstalled
from tests.support.services import missing
from tests.support.waiting import eventually

PATIENCE = 90


class Pair:
    def __init__(self, stack):
        self.primary = stack.enter_context(PostgresCluster({"fsync": "off"}))
        self.standby = stack.enter_context(PostgresCluster({"fsync": "off"}, primary=self.primary))
        self.url = f"postgresql://postgres@127.0.0.1:{self.primary.port},127.0.0.1:{self.standby.port}/postgres"

    def query(self, text):
        with psycopg.connect(self.url, target_session_attrs="primary", autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def begin_to_lag(self):
        ((position,),) = self.query("select pg_current_wal_lsn()")
        eventually(lambda: self.query(f"select 1 from pg_stat_replication where flush_lsn >= '{position}'"))
        self.standby.stop("immediate")

    def fail_over(self):
        self.primary.stop("immediate")
        if not (self.standby.data / "postmaster.pid").exists():
            self.standby.start()
        self.standby.promote()


@pytest.fixture
def pair():
    with ExitStack() as stack:
        try:
            yield Pair(stack)
        except PostgresNotInstalled as error:
            missing(str(error))


def mails(ledger):
    return Counter(line["number"] for line in ledger.lines(step="mail"))


def test_a_failover_to_a_replica_that_lags_repeats_no_write(pair, workers, ledger):
    with Client(pair.url) as client:
        survivors = client.start_many(flows.order(number) for number in range(20))
        confirmed = client.start(flows.confirmed(20))
        booked = client.start(flows.booking(21))
        pair.begin_to_lag()
        fleet = [workers.start("tests.recovery.flows", pair.url, "--lease", 2) for _ in range(2)]
        lost_starts = client.start_many(flows.order(number) for number in range(22, 40))
        under_way = client.start(flows.order(40, "door"))
        confirmed.send("go", 1, key="once")
        runs = [*survivors, confirmed, booked, *lost_starts]
        assert [run.result(PATIENCE) for run in runs] == list(range(40))
        eventually(lambda: mails(ledger)[40])

        pair.fail_over()
        ledger.add(open="door")
        eventually(
            lambda: pair.query("select 1 from perdure.incarnations where number = 2 and settled_at > 0"), PATIENCE
        )
        assert [run.result(PATIENCE) for run in [*runs, under_way]] == list(range(41))
        assert not confirmed.send("go", 1, key="once")
        assert client.start(flows.order(41)).result(PATIENCE) == 41
    assert mails(ledger) == dict.fromkeys(range(42), 1)
    assert len(ledger.lines(step="charge")) == 41
    assert pair.query("select number from bookings") == [(21,)]
    assert pair.query("select put_back > 80, marked from perdure.incarnations where number = 2") == [(True, 0)]
    assert [worker.stop() for worker in fleet] == [0, 0]


def test_with_synchronous_replication_a_lost_worker_marks_nothing(pair, workers, ledger):
    pair.query("alter system set synchronous_standby_names = '*'")
    pair.query("select pg_reload_conf()")
    eventually(lambda: pair.query("select 1 from pg_stat_replication where sync_state = 'sync'"))
    with Client(pair.url) as client:
        waiting = client.start(flows.confirmed(1))
        worker = workers.start("tests.recovery.flows", pair.url, "--lease", 1)
        eventually(lambda: waiting.status().state == "waiting")
        worker.kill()
        pair.fail_over()
        workers.start("tests.recovery.flows", pair.url, "--lease", 1)
        waiting.send("go", 1)
        assert waiting.result(PATIENCE) == 1
    assert pair.query("select lossless, marked from perdure.incarnations where number = 2") == [(1, 0)]


def test_no_recovery_ends_while_a_worker_is_putting_runs_back(postgres_url):
    def put_back(session):
        restoring.put_back(session, incarnations.newest(session)[0], "worker", {}, born_after=0)
        return db.write(unlocked)

    def unlocked(session):
        return session.execute("select 1 from perdure.incarnations for no key update skip locked").rows

    with closing(open_database(postgres_url)) as db:
        assert (db.write(put_back), db.write(unlocked)) == ([], [(1,)])
