"""Says on any logger's records which run, step and attempt they come from."""

from __future__ import annotations

import logging

from perdure._model.calls import runtime
from perdure._replay import ambient


class LogFilter(logging.Filter):
    """For a handler: gives every record `run_id`, `workflow`, `step` and `attempt`, each None where it does not apply.

    What a body logs while it is replayed is dropped.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(runtime(), "replaying", False):
            return False
        for name, value in ambient.logger.process(None, {})[1]["extra"].items():
            vars(record).setdefault(name, value)
        return True
