"""The built package, with nothing of the checkout on its path."""

import os
import re
import subprocess
import sys
import zipfile

from perdure import Client
from tests.docs.pages import README, program, python
from tests.support.processes import ROOT
from tests.support.waiting import eventually


def files(package):
    return {each.relative_to(package) for each in package.rglob("[!.]*.*") if each.suffix != ".pyc"}


def test_a_wheel_is_whole_and_runs_the_readme_program_across_a_kill(tmp_path, sqlite_url):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert files(site / "perdure") == files(ROOT / "src/perdure")

    # PYTHONPATH comes before the editable install.
    variables = {"PYTHONPATH": str(site), "PYTHONUNBUFFERED": "1"}
    assert python("-c", "import perdure; print(perdure.__file__)", cwd=tmp_path, **variables).startswith(str(site))

    (tmp_path / "page.py").write_text(program(README))
    command, env = [sys.executable, "page.py"], {**os.environ, **variables}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as first:
        try:
            assert re.fullmatch(r"charging 4200 cents under the key [0-9a-f-]{36}\n", first.stdout.readline())
            with Client(sqlite_url) as client:
                eventually(lambda: client.get("checkout", "order 7").status().state == "waiting")
        finally:
            first.kill()
    resumed = python("page.py", cwd=tmp_path, **variables)
    assert resumed == "mailing the receipt of the payment for order 7\npayment for order 7\n"
