"""A worker's small HTTP server: `/health` and `/metrics`. It has threads of its own, so it answers for a stuck loop."""

from __future__ import annotations

import json
import logging
import socket
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from perdure._model.errors import UsageError
from perdure._worker.engine import Engine
from perdure._worker.host import Observer
from perdure._worker.telemetry.address import Address

log = logging.getLogger("perdure.worker")

_NO_METRICS = "Metrics need an extra. Install it: pip install 'perdure[prometheus]'"


class Monitor(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, engine: Engine, address: Address) -> None:
        self._engine = engine
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except (OSError, TypeError) as error:  # the second is for a host that cannot be encoded
            raise UsageError(f"The monitor cannot listen on {address}: {error}. Choose another address.") from None
        self.address = Address(address.host, self.server_address[1])
        self.observers: list[Observer] = []
        try:
            from perdure._worker.telemetry.metrics import Metrics
        except ImportError:
            log.warning("%s", _NO_METRICS)
            self._metrics = None
        else:
            self._metrics = Metrics(engine)
            self.observers.append(self._metrics)
        self._pulse()
        threading.Thread(target=self.serve_forever, args=(0.1,), name="perdure-monitor", daemon=True).start()
        log.info("Health and metrics are at http://%s/health and /metrics.", self.address)

    def close(self) -> None:
        self._timer.cancel()
        self.shutdown()
        self.server_close()

    def answer(self, path: str) -> tuple[int, str, bytes]:
        if path == "/health":
            return self._health()
        if path != "/metrics":
            return 404, "text/plain", b"This worker serves /health and /metrics.\n"
        if self._metrics is None:
            return 501, "text/plain", f"{_NO_METRICS}\n".encode()
        return 200, "text/plain; version=0.0.4; charset=utf-8", self._metrics.text()

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("A request to the monitor failed.", exc_info=True)

    def _pulse(self) -> None:
        engine = self._engine
        self._last_pulse = engine.host.monotonic()
        self._timer = engine.host.loop.call_later(engine.lease.interval, self._pulse)

    def _health(self) -> tuple[int, str, bytes]:
        engine = self._engine
        checks = {
            "lease": engine.lease.holds(),
            "loop": engine.host.monotonic() - self._last_pulse < engine.lease.seconds,
        }
        healthy = all(checks.values())
        body = {"healthy": healthy, **checks, "stopping": engine.closing, "worker": engine.id}
        return 200 if healthy else 503, "application/json", f"{json.dumps(body)}\n".encode()


class _Handler(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 10  # seconds for which a silent client keeps a thread

    def do_GET(self) -> None:
        status, kind, body = self.server.answer(self.path.partition("?")[0].rstrip("/"))
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """A probe every few seconds is not news."""
