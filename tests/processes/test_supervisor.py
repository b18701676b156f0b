import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest

from perdure import Client, workflow
from tests.processes import flows
from tests.support.postgres import PostgresCluster
from tests.support.waiting import eventually

FLOWS = "tests.processes.flows"


def serving(worker, count):
    """The ids of the processes that have begun to serve, once there are so many."""

    def found():
        pids = [int(pid) for pid in re.findall(r"\[(\d+)\] perdure.worker: Worker \w+ serves", worker.log())]
        return len(pids) >= count and pids

    return eventually(found)


def gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return not state or state.startswith("Z")


def two_free_ports():
    while True:
        with ExitStack() as stack, suppress(OSError, OverflowError):
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            stack.enter_context(socket.create_server(("127.0.0.1", port + 1)))
            return port, port + 1


def test_a_process_that_dies_is_replaced_on_its_port(workers, postgres_url):
    ports = two_free_ports()
    group = workers.start(FLOWS, postgres_url, "--processes", 2, "--monitor", ports[0])

    def ids():
        return {httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).json()["worker"] for port in ports}

    first, _ = serving(group, 2)
    before = ids()
    os.kill(first, signal.SIGKILL)
    pids = serving(group, 3)
    assert (len(before), len(before | ids())) == (2, 3)
    with Client(postgres_url) as client:
        client.start(flows.echo("hello")).result(30)
    assert group.stop() == 0
    assert all(map(gone, pids))
    assert f"Worker process {first} was ended by signal 9" in group.log()


def test_a_signal_to_every_process_as_from_ctrl_c_is_one_order(workers, sqlite_url, ledger):
    group = workers.start(FLOWS, sqlite_url, "--processes", 2)
    with Client(sqlite_url) as client:
        run = client.start(flows.slow())
        pids = serving(group, 2)
        (began,) = eventually(lambda: ledger.lines(what="began"))
        for pid in (group.pid, *pids):
            os.kill(pid, signal.SIGINT)
        (idle,) = set(pids) - {began["pid"]}
        eventually(lambda: gone(idle))
        with pytest.raises(subprocess.TimeoutExpired):
            group.wait(0.5)
        ledger.add(what="release")
        assert group.wait() == 0
        assert run.result(0) == 1
    assert "Traceback" not in group.log()
    assert "perdure.supervisor" not in group.log()


def test_a_second_signal_is_passed_on(workers, sqlite_url, ledger):
    group = workers.start(FLOWS, sqlite_url, "--processes", 1, "--grace", 3600)
    with Client(sqlite_url) as client:
        client.start(flows.slow())
    eventually(lambda: ledger.lines(what="began"))
    group.signal(signal.SIGTERM)
    eventually(lambda: ledger.lines(what="asked"))
    assert group.stop() == 0


def test_children_stop_gracefully_when_the_supervisor_is_killed(workers, sqlite_url, ledger):
    group = workers.start(FLOWS, sqlite_url, "--processes", 2)
    with Client(sqlite_url) as client:
        run = client.start(flows.slow())
        pids = serving(group, 2)
        eventually(lambda: ledger.lines(what="began"))
        group.kill()
        eventually(lambda: ledger.lines(what="asked"))
        ledger.add(what="release")
        assert run.result(30) == 1
    eventually(lambda: all(map(gone, pids)))


@pytest.mark.parametrize(
    ("fault", "said"), [("1 / 0", "app.py:4: ZeroDivisionError"), ("os._exit(7)", "status 7 while it was starting")]
)
def test_a_start_up_error_is_not_repeated(workers, sqlite_url, ledger, tmp_path, fault, said):
    (tmp_path / "app.py").write_text(f"import os\nfrom tests.support import ledger\nledger.add()\n{fault}\n")
    group = workers.start("app", sqlite_url, "--processes", 2, cwd=tmp_path)
    assert group.wait() == 2
    assert group.log().count(said) == 1
    assert "Traceback" not in group.log()
    assert len(ledger.lines()) <= 2


def test_an_outage_at_a_restart_is_waited_out_with_backoff(workers, postgres_server):
    with PostgresCluster() as server:
        group = workers.start(FLOWS, server.url, "--processes", 1)
        (pid,) = serving(group, 1)
        server.stop()
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: group.log().count("Another starts") >= 2)
        server.start()
        serving(group, 2)
        assert group.stop() == 0
    assert re.findall(r"Another starts in (\S+) s", group.log())[:2] == ["0.25", "0.5"]


@workflow
async def version() -> int: ...


def test_reload_follows_edits_and_survives_a_syntax_error(workers, sqlite_url, tmp_path):
    def write(value):
        source = f"from perdure import workflow\n@workflow\nasync def version() -> int:\n    return {value}\n"
        (tmp_path / "app.py").write_text(source)

    write(1)
    group = workers.start("app.py", sqlite_url, "--reload", cwd=tmp_path)
    with Client(sqlite_url) as client:
        assert client.start(version()).result(30) == 1
        write("(")
        eventually(lambda: "Waiting for a change" in group.log())
        run = client.start(version())
        write(2)
        assert run.result(30) == 2
    assert group.stop() == 0
    assert "app.py:4: SyntaxError" in group.log()
    assert "Traceback" not in group.log()
