"""A loopback proxy that delays what it forwards, as the network between two hosts does."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def forward(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth.

    Threads, because asyncio rounds its timers up to a whole millisecond.
    """
    in_flight: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

    def deliver() -> None:
        with suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    delivery = threading.Thread(target=deliver, daemon=True)
    delivery.start()
    with suppress(OSError):
        while data := source.recv(1 << 18):
            in_flight.put((time.monotonic() + delay, data))
    in_flight.put(None)
    delivery.join()


@contextmanager
def slow_link(port: int, round_trip: float) -> Iterator[int]:
    """A port that leads to `port`, with `round_trip` seconds added to each exchange."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                replies = threading.Thread(target=forward, args=(server, self.request, round_trip / 2), daemon=True)
                replies.start()
                forward(self.request, server, round_trip / 2)
                replies.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
