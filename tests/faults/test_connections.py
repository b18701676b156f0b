"""Whatever stands between Perdure and PostgreSQL, and whatever it does to the connections."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from perdure import Client, DatabaseUnavailable
from tests.faults import flows
from tests.faults.tour import PATIENCE, calls, reaches, take_tour
from tests.support import ledger as ledger_file
from tests.support.pgbouncer import PgBouncerNotInstalled, pgbouncer
from tests.support.postgres import fresh_schema
from tests.support.processes import Workers
from tests.support.services import missing
from tests.support.waiting import eventually


def schema_of(url):
    return re.search(r"schema=(\w+)", url)[1]


def bookings(server, url):
    with psycopg.connect(server.url) as connection:
        return connection.execute(f"select count(*) from {schema_of(url)}.bookings").fetchone()[0]


def tour(url):
    with Client(url) as client:
        return take_tour(client, f"{schema_of(url)}.bookings")


@pytest.fixture(scope="module")
def undisturbed(postgres_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch, fresh_schema(postgres_server.url) as url, Workers(folder) as workers:
        patch.setenv(ledger_file.VARIABLE, str(folder / "ledger.jsonl"))
        workers.start("tests.faults.flows", url, "--lease", 60)
        return tour(url)


class EveryOtherWrite:
    """Loses the reply to the first transaction that changes anything in a given way, and to every second one after."""

    def __init__(self):
        self.kinds = Counter()

    def __call__(self, asked, answered):
        if not re.search(rb"(INSERT 0|UPDATE|DELETE) [1-9]", answered):
            return False
        kind = tuple(re.findall(rb"(?:insert into|update|delete from) \"?\w+\"?\.(\w+)", asked))
        kind += tuple(re.findall(rb"(?:INSERT 0|UPDATE|DELETE) (0?)", answered))
        self.kinds[kind] += 1
        return self.kinds[kind] % 2 == 1


def test_replies_lost_after_commit_change_no_history(undisturbed, postgres_server, direct, proxy, serve):
    proxy.lose_reply = losses = EveryOtherWrite()
    serve(proxy.url)
    assert tour(proxy.url) == undisturbed
    assert bookings(postgres_server, proxy.url) == 1
    tables = {part.decode() for kind in losses.kinds for part in kind}
    assert tables >= {"runs", "calls", "messages", "joins", "permits", "workers", "schedules", "bookings"}


def test_a_migration_whose_reply_is_lost_is_not_applied_twice(proxy):
    proxy.lose_reply = EveryOtherWrite()
    with pytest.raises(DatabaseUnavailable), Client(proxy.url):
        pass
    with Client(proxy.url) as client:
        assert client.start(flows.payment(1)).status().state == "queued"


def test_everything_works_through_pgbouncer(undisturbed, postgres_server, postgres_url, serve):
    with ExitStack() as stack:
        try:
            url = stack.enter_context(pgbouncer(postgres_url))
        except PgBouncerNotInstalled as error:
            missing(str(error))
        with ThreadPoolExecutor() as pool:  # several migrate at once
            list(pool.map(lambda _: Client(url).__enter__().close(), range(4)))
        pair = [serve(url), serve(url)]
        assert tour(url) == undisturbed
        assert bookings(postgres_server, url) == 1
        assert [worker.stop() for worker in pair] == [0, 0]


def test_runs_wake_after_the_listening_connection_is_killed(postgres_server, postgres_url, direct, serve):
    name = schema_of(postgres_url)
    worker = serve(f"{postgres_url}&application_name={name}")
    run = direct.start(flows.listener())
    reaches(run, "waiting")
    with psycopg.connect(postgres_server.url, autocommit=True) as admin:

        def listeners():
            query = "select pid from pg_stat_activity where application_name = %s and query ilike 'listen%%'"
            return {pid for (pid,) in admin.execute(query, [name])}

        killed = eventually(listeners)
        for pid in killed:
            admin.execute("select pg_terminate_backend(%s)", [pid])
        run.send("go", 1)
        run.send("go", 2)
        assert run.result(PATIENCE) == 3
        eventually(lambda: listeners() - killed, PATIENCE)
    assert worker.stop() == 0


def test_a_worker_leaves_connections_that_stay_frozen(postgres_server, direct, proxy, serve, ledger):
    serve(proxy.url, lease=2)
    table = f"{schema_of(proxy.url)}.bookings"
    direct.start(flows.booking(table)).result(PATIENCE)
    waiting, stepping = direct.start(flows.listener()), direct.start(flows.paid_at_door("late"), key="stepping")
    booking = direct.start(flows.booking(table, "late"), key="booking")
    eventually(lambda: ledger.lines(run="stepping") and ledger.lines(run="booking"), PATIENCE)
    reaches(waiting, "waiting")
    proxy.freeze(new_ones_too=False)
    ledger.add(open="late")
    waiting.send("go", 1)
    waiting.send("go", 2)
    assert waiting.result(PATIENCE) == 3
    assert stepping.result(PATIENCE) == 1
    assert [name for name, _, _ in calls(stepping)] == ["pass_door", "send", "pay"]
    assert len(ledger.lines(step="send")) == 1
    booking.result(60)
    assert bookings(postgres_server, proxy.url) == 2


def test_a_worker_can_be_stopped_while_every_connection_is_frozen(postgres_url, direct, proxy, serve, workers, ledger):
    frozen = workers.start("tests.faults.flows", proxy.url, "--lease", 1, "--grace", 0.2)
    run = direct.start(flows.paid_at_door("late"))
    eventually(lambda: ledger.lines(door="late"), PATIENCE)
    proxy.freeze()
    serve(postgres_url, lease=1)
    assert frozen.stop(PATIENCE) == 0
    ledger.add(open="late")
    assert run.result(PATIENCE) == 1
    assert len(ledger.lines(step="send")) == 1
