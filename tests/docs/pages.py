"""The manual's pages, and the code in them."""

import os
import re
import subprocess
import sys

from tests.support.processes import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [code for tag, code in _FENCE.findall(page.read_text()) if tag == language]


def prose(page):
    return _FENCE.sub("", page.read_text())


def program(page):
    return "\n\n".join(blocks(page, "python"))


def python(*arguments, cwd, **variables):
    """What the interpreter prints. It must succeed."""
    command, env = [sys.executable, *arguments], {**os.environ, **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
