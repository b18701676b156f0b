"""`manage.py perdure`."""

from __future__ import annotations

import argparse
import os
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from perdure._cli import app
from perdure._model.errors import UsageError
from perdure.contrib.django._settings import database_url
from perdure.contrib.django._workers import modules


class Command(BaseCommand):
    help = "Runs a perdure command on Django's database. `worker` and `check` take the workflows.py of every app."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND", help="Leave it out to list them.")

    def handle(self, *args: str, **options: Any) -> None:
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for applied in ("--settings", "--pythonpath"):  # Django has seen to these, wherever they stand
            djangos.add_argument(applied)
        words = djangos.parse_known_args(args)[1] or ["--help"]
        try:
            if words[0] in ("worker", "check"):
                found = modules()
                words += found if words[0] == "check" else ["perdure.contrib.django._served:worker"]
            os.environ["PERDURE_DATABASE_URL"] = database_url()
            app(words, prog_name="manage.py perdure")
        except UsageError as error:
            raise CommandError(error) from None
        except SystemExit as ended:
            if ended.code:  # or else `call_command` would end its caller
                raise
