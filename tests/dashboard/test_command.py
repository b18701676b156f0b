"""`perdure dashboard`, as a real process."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from perdure import Client

COMMAND = [sys.executable, "-m", "perdure", "dashboard"]


@pytest.fixture
def db(sqlite_url):
    with Client(sqlite_url):
        return sqlite_url


@contextmanager
def served(db, *options, **env):
    command = [*COMMAND, "--db", db, "--port", "0", *options]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline().split(":", 1) for _ in range(4)]
            printed = {name: value.strip() for name, value in lines}
            with httpx.Client(base_url=printed["Dashboard"], trust_env=False, timeout=30) as http:
                yield printed, http
            process.send_signal(signal.SIGINT)
            assert process.wait(30) in (0, 130)
        finally:
            process.kill()


def refusal(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


def test_it_makes_a_password_and_listens_on_loopback(db):
    with served(db) as (printed, http):
        assert printed["Dashboard"].startswith("http://127.0.0.1:") and len(printed["Password"]) >= 20
        assert http.get("/").status_code == 401
        assert "No runs yet" in http.get("/", auth=(printed["User"], printed["Password"])).text


def test_it_takes_credentials_from_the_environment_and_does_not_print_them(db):
    env = {"PERDURE_DASHBOARD_USER": "ops", "PERDURE_DASHBOARD_PASSWORD": "hunter2"}
    with served(db, "--read-only", "--refresh", "0", **env) as (printed, http):
        page = http.get("/", auth=("ops", "hunter2")).text
        assert "hunter2" not in str(printed) and "read-only" in page and 'id="live"' not in page


def test_a_port_in_use_is_named(db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in refusal(*COMMAND, "--db", db, "--port", str(taken.getsockname()[1]))


def test_a_mistyped_database_is_not_created(sqlite_url, tmp_path):
    assert "There is no database at" in refusal(*COMMAND, "--db", sqlite_url)
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_it_names_the_command_that_installs_it(db):
    code = "import sys; sys.modules['starlette'] = None; from perdure._cli import main; main()"
    assert "pip install 'perdure[dashboard]'" in refusal(sys.executable, "-c", code, "dashboard", "--db", db)
