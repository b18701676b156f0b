import os
import subprocess
import sys

TESTS = """
from pathlib import Path
from perdure import step, workflow

@step.idempotent
def double(n: int) -> int:
    return 2 * n

@workflow
async def doubling(n: int) -> int:
    return await double(n)

files = []

def test_passes(simulator):
    sim = simulator([doubling], seed=1)
    files.append(Path(sim.url.removeprefix("sqlite:///")))
    assert sim.start(doubling(111)).result() == 222 and files[0].exists()

def test_it_was_closed():
    assert not files[0].exists()

def test_fails(simulator):
    assert simulator([doubling]).start(doubling(21)).result() == 0
"""


def test_the_fixture_closes_its_simulators_and_shows_the_trace_of_a_failure(tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "perdure.testing.plugin"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    ).stdout
    assert "1 failed, 2 passed" in output
    assert output.count("Perdure trace") == 1
    assert "attempt   double attempt 1 {'n': 21}" in output
