"""An append-only record of effects, shared by processes and kept outside the engine under test."""

import json
import os
from typing import Any

VARIABLE = "PERDURE_TEST_LEDGER"


def add(**fields: Any) -> None:
    """Record one effect in a single write, so that it survives a SIGKILL right after."""
    with open(os.environ[VARIABLE], "ab") as file:
        file.write(json.dumps(fields).encode() + b"\n")


def lines(**wanted: Any) -> list[dict[str, Any]]:
    """The effects that have all the given fields, oldest first."""
    with open(os.environ[VARIABLE], "a+b") as file:
        file.seek(0)
        # What follows the last newline is empty, or a line still being written.
        entries = [json.loads(line) for line in file.read().split(b"\n")[:-1]]
    return [entry for entry in entries if wanted.items() <= entry.items()]
