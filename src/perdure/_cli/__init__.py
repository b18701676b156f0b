"""The `perdure` command."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

import perdure
from perdure._cli.check import check
from perdure._cli.worker import worker
from perdure._model.errors import PerdureError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(worker)
app.command()(check)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"perdure {perdure.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False) -> None:
    """Durable workflows on SQLite or PostgreSQL."""


def main() -> None:
    try:
        app(prog_name="perdure")
    except PerdureError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
