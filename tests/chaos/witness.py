"""The ledger of a chaos run. It is a named pipe, so that a limit on the size of files does not reach it."""

import json
import os
import sys
import threading
from collections import defaultdict
from typing import NamedTuple

from tests.support.waiting import eventually


class Line(NamedTuple):
    step: str
    token: str
    given: str
    key: str | None

    @property
    def pid(self):
        return int(self.token.partition(".")[0])

    @property
    def attempt(self):
        return int(self.token.partition(".")[2])


class Witness:
    def __init__(self, path):
        self.path = path
        self.lines = defaultdict(list)  # by order
        self.stopped = set()  # the ids of the workers that came to an orderly end
        self.latest = {}  # for each process, the count of lines at its last one
        self.count = 0
        self._marks = 0

    def __enter__(self):
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR)  # as a writer too, so that the pipe stays open between workers
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *exc_info):
        os.write(self._pipe, b"end\n")
        self._reader.join()
        os.close(self._pipe)

    def catch_up(self):
        """Return once everything that has been written has been read."""
        before = self._marks
        os.write(self._pipe, b"{}\n")
        eventually(lambda: self._marks > before)

    def _read(self):
        with open(self._pipe, "rb", closefd=False) as pipe:
            for entry in map(json.loads, iter(pipe.readline, b"end\n")):
                if "n" in entry:
                    line = Line(sys.intern(entry["step"]), entry["token"], entry["given"], entry["key"])
                    self.lines[entry["n"]].append(line)
                    self.count = self.latest[line.pid] = self.count + 1
                elif entry:
                    self.stopped.add(entry["stopped"])
                else:
                    self._marks += 1
