"""A loopback proxy that does to connections what a network does: delay, cut and freeze them, and lose replies."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

from psycopg.conninfo import conninfo_to_dict

_COMMITTED = b"C\0\0\0\x0bCOMMIT\0"  # PostgreSQL's message that a transaction has been committed


def port_of(url: str) -> int:
    """The port of a PostgreSQL server on this host."""
    settings = conninfo_to_dict(url.partition("?")[0])
    if settings.get("host") not in ("127.0.0.1", "localhost"):
        raise ValueError("Faults are injected only on loopback, so the server's URL must name 127.0.0.1.")
    return int(settings.get("port") or 5432)


def through(url: str, port: int) -> str:
    """`url`, by way of another loopback port, and unencrypted so that what stands there can read it."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    query = "&".join(filter(None, [parts.query, "sslmode=disable"]))
    return parts._replace(netloc=f"{user}{at}127.0.0.1:{port}", query=query).geturl()


class _Link:
    """One connection. Threads, because asyncio rounds its timers up to a whole millisecond."""

    def __init__(self, proxy: "Proxy", client: socket.socket, server: socket.socket) -> None:
        self.proxy, self.client, self.server = proxy, client, server
        self.flowing = threading.Event()
        self.flowing.set()
        self.said = {client: bytearray(), server: bytearray()}  # since the last commit

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.flowing.set()

    def forward(self, source: socket.socket, target: socket.socket) -> None:
        """Reading goes on while earlier bytes wait, so the delay does not limit the bandwidth."""
        in_flight: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

        def deliver() -> None:
            with suppress(OSError):
                for due, data in iter(in_flight.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    self.flowing.wait()
                    target.sendall(data)
                self.flowing.wait()
                target.shutdown(socket.SHUT_WR)

        delivery = threading.Thread(target=deliver, daemon=True)
        delivery.start()
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 18)) and not self._loses(source, data):
                in_flight.put((time.monotonic() + self.proxy.round_trip / 2, data))
        in_flight.put(None)
        delivery.join()

    def _loses(self, source: socket.socket, data: bytes) -> bool:
        if (lose_reply := self.proxy.lose_reply) is None:
            return False
        self.said[source] += data
        if source is self.client or _COMMITTED not in self.said[source]:
            return False
        asked, answered = map(bytes, self.said.values())
        self.said = {self.client: bytearray(), self.server: bytearray()}
        if lost := lose_reply(asked, answered):
            self.cut()
        return lost


class Proxy:
    """Inside a `with` block, `.port` leads to the loopback port `target`, with `round_trip` seconds added.

    `lose_reply` is shown both sides of each PostgreSQL transaction that has just been committed. If it returns True,
    the connection is cut before the client hears of the commit.
    """

    lose_reply: Callable[[bytes, bytes], bool] | None = None

    def __init__(self, target: int, round_trip: float = 0) -> None:
        self.target, self.round_trip = target, round_trip
        self._links: set[_Link] = set()
        self._frozen = False

    def __enter__(self) -> Self:
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self._server.socket.listen(128)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.cut()

    def cut(self) -> None:
        """Close every connection."""
        for link in self._links.copy():
            link.cut()

    def freeze(self, *, new_ones_too: bool = True) -> None:
        """Stop forwarding, and close nothing."""
        self._frozen = new_ones_too
        for link in self._links.copy():
            link.flowing.clear()

    def thaw(self) -> None:
        """Deliver what was held back, however late."""
        self._frozen = False
        for link in self._links.copy():
            link.flowing.set()

    def _serve(self, client: socket.socket, *_: object) -> None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.target)) as server:
            link = _Link(self, client, server)
            self._links.add(link)
            if self._frozen:
                link.flowing.clear()
            replies = threading.Thread(target=link.forward, args=(server, client), daemon=True)
            replies.start()
            link.forward(client, server)
            replies.join()
            self._links.remove(link)
