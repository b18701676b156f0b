import sys
import textwrap

import pytest
import typer
from typer.testing import CliRunner

from perdure._cli.check import check as command


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files into an empty current directory. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = set(sys.modules)

    def write(files):
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())

    yield write
    for name in [name for name in set(sys.modules) - before if str(tmp_path) in repr(sys.modules[name])]:
        del sys.modules[name]


@pytest.fixture
def check():
    """Run the command, as in `check("flows.py", "--explain")`."""
    app = typer.Typer()
    app.command()(command)
    return lambda *args: CliRunner().invoke(app, args, catch_exceptions=False)
