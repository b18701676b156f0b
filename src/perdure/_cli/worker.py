"""`perdure worker`."""

from __future__ import annotations

import logging
from typing import Annotated

import typer

from perdure._check import loading
from perdure._worker.worker import Worker


def worker(
    targets: list[str],
    db: Annotated[str | None, typer.Option("--db")] = None,
    concurrency: int | None = None,
    lease: float | None = None,
    grace: float | None = None,
    queue: list[str] | None = None,
) -> None:
    """Serve the workflows and schedules of these modules or files."""
    found = [loading.definitions(loading.load(target)) for target in targets]
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    served = Worker(
        [each for module in found for each in module.workflows],
        schedules=[each for module in found for each in module.schedules],
    )
    served.configure(url=db, concurrency=concurrency, lease=lease, queues=queue or None, grace=grace)
    served.run()
