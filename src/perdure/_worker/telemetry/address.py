"""Where a worker's monitor listens."""

from __future__ import annotations

import re
from typing import NamedTuple

from perdure._model.errors import UsageError


class Address(NamedTuple):
    host: str
    port: int

    @staticmethod
    def of(given: int | str) -> Address:
        """`PORT` or `HOST:PORT`. With no host it is loopback."""
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]:|([\w.-]*):)?(\d{1,5})", str(given).strip(), re.ASCII)
        if match is None or int(match[3]) > 65535:
            forms = "such as 9100, 0.0.0.0:9100 or [::1]:9100"
            raise UsageError(f"monitor must be PORT or HOST:PORT, {forms}, not {given!r:.80}.")
        return Address(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def after(self, offset: int) -> Address:
        """For the process at this offset in a group. Port 0, which means any free one, stays."""
        return Address.of(str(Address(self.host, self.port and self.port + offset)))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
