import subprocess
import sys

import psycopg
import pytest

from tests.support.postgres import PostgresCluster, fresh_schema
from tests.support.processes import ROOT
from tests.support.services import missing
from tests.support.waiting import eventually


def test_a_private_cluster_is_durable_by_default_and_leaves_nothing_behind(postgres_server):
    if not isinstance(postgres_server, PostgresCluster):
        pytest.skip("PERDURE_TEST_POSTGRES_URL is set, so no private cluster is used")
    with PostgresCluster({"work_mem": "7MB"}) as cluster:
        with psycopg.connect(cluster.url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 1")
        cluster.stop("immediate")
        cluster.start()
        with psycopg.connect(cluster.url) as connection:
            assert connection.execute("TABLE kept").fetchall() == [(1,)]
            shown = [connection.execute(f"SHOW {name}").fetchone() for name in ("fsync", "work_mem")]
        assert shown == [("on",), ("7MB",)]
    assert not cluster.directory.exists()


def test_a_fresh_schema_is_dropped(postgres_server):
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        with fresh_schema(postgres_server.url) as url:
            schema = url.rpartition("schema=")[2]
            connection.execute(f"CREATE SCHEMA {schema} CREATE TABLE runs ()")
        assert connection.execute("SELECT to_regnamespace(%s)", [schema]).fetchone() == (None,)


def test_the_ledger_keeps_every_line_of_concurrent_processes(ledger):
    code = "from tests.support import ledger\nfor n in range(200): ledger.add(n=n, tags=['a'])"
    writers = [subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(ledger.lines()) == 600
    assert ledger.lines(n=7, tags=["a"]) == [{"n": 7, "tags": ["a"]}] * 3


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)])
def test_a_missing_service_skips_unless_services_are_required(monkeypatch, required, outcome):
    monkeypatch.setenv("PERDURE_TEST_REQUIRE_SERVICES", required)
    with pytest.raises(BaseException, match="no server") as caught:
        missing("no server")
    assert caught.type is outcome


def test_eventually_returns_the_first_true_value_or_fails():
    assert eventually(iter([None, 0, "ready"]).__next__) == "ready"
    with pytest.raises(AssertionError, match="still False"):
        eventually(lambda: False, timeout=0)
