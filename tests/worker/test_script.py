"""`perdure.run`: start or resume, and work until done."""

import os
import signal
import subprocess
import sys

import pytest

import perdure
from perdure import Client, Fail, KeyConflict, RunFailed, spawn, step, workflow
from tests.support.processes import ROOT

SCRIPT = """
import os, signal
import perdure
from tests.support import ledger

@perdure.step.idempotent
def work(number: int) -> int:
    ledger.add(number=number)
    if len(ledger.lines()) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return number

@perdure.workflow
async def child() -> int:
    return await work(2)

@perdure.workflow
async def job() -> int:
    return await work(1) + await child() + await work(3)

print(perdure.run(job(), key="nightly"))
"""


@step.idempotent
def square(number: int) -> int:
    return number**2


@workflow
async def child(number: int) -> int:
    if number < 0:
        raise Fail("negative")
    return await square(number)


@workflow
async def parent(number: int) -> int:
    return await child(number) + await (await spawn(child(number + 1)))


def test_a_script_works_on_its_run_and_its_children_and_on_no_other(url):
    with Client(url) as client:
        others = client.start(parent(1)), client.start(child(1))
        assert perdure.run(parent(3), url=url) == 25
        assert [run.status().state for run in others] == ["queued", "queued"]


def test_a_key_gives_the_stored_result_again_or_a_conflict(sqlite_url):
    assert [perdure.run(child(3), key=1, url=sqlite_url) for _ in range(2)] == [9, 9]
    with pytest.raises(KeyConflict):
        perdure.run(child(4), key=1, url=sqlite_url)
    with Client(sqlite_url) as client:
        assert [run.history()[0].attempts for run in client.list()] == [1]


def test_a_failure_is_raised(sqlite_url):
    with pytest.raises(RunFailed, match="negative"):
        perdure.run(parent(-1), url=sqlite_url)


def test_a_child_in_another_queue_is_served_too(sqlite_url):
    @workflow
    async def dispatcher() -> int:
        return await (await spawn(child(3), queue="heavy"))

    with Client(sqlite_url) as client:
        assert perdure.run(dispatcher(), url=sqlite_url) == 9
        assert client.list(workflow=child)[0].status().queue == "heavy"


def test_a_script_that_was_killed_inside_a_child_resumes_where_it_was(tmp_path, ledger):
    def execute():
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.run([sys.executable, "job.py"], cwd=tmp_path, env=env, capture_output=True, timeout=60)

    (tmp_path / "job.py").write_text(SCRIPT)
    assert execute().returncode == -signal.SIGKILL
    assert execute().stdout == b"6\n"
    assert [line["number"] for line in ledger.lines()] == [1, 2, 2, 3]
