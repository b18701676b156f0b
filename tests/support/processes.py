"""Real worker processes that never outlive the test that started them."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

ROOT = Path(__file__).parents[2]


class WorkerProcess:
    """`python -m perdure worker TARGET --db URL OPTIONS`, with its output in a file."""

    def __init__(
        self, target: str, url: str, *options: object, log: Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT
    ) -> None:
        self.log_path = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "perdure", "worker", target, "--db", url, *map(str, options)],
                cwd=cwd,
                env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.pid = self.process.pid

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def alive(self) -> bool:
        return self.process.poll() is None

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        """Wait for the process to end, and return its exit status."""
        return self.process.wait(timeout)

    def stop(self, timeout: float = 30) -> int:
        """Ask for a graceful shutdown, and wait for it."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()


class Workers:
    """Starts workers with their logs in `directory`, and kills those that are left at the end of the block."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.started: list[WorkerProcess] = []

    def start(
        self, target: str, url: str, *options: object, env: Mapping[str, str] | None = None, cwd: Path = ROOT
    ) -> WorkerProcess:
        log = self.directory / f"worker-{len(self.started) + 1}.log"
        worker = WorkerProcess(target, url, *options, log=log, env=env, cwd=cwd)
        self.started.append(worker)
        return worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for worker in self.started:
            worker.kill()
