"""Each store, with the ways to it and the faults that it can suffer. A fault lasts for as long as its `with` block."""

import resource
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import psycopg

from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import PostgresCluster
from tests.support.proxy import Proxy, through


class SQLiteStore(ExitStack):
    def open(self, folder):
        self._path = folder / "perdure.db"
        self.url = f"sqlite:///{self._path}"
        self.routes = [self.url]
        self.faults = {"held lock": self._held_lock, "file-size limit": self._size_limit}

    def connect(self):
        return closing(sqlite3.connect(self._path, timeout=60, isolation_level=None))

    @contextmanager
    def _held_lock(self, pids, rng):
        with self.connect() as connection:
            connection.execute("begin immediate")
            yield

    @contextmanager
    def _size_limit(self, pids, rng):
        # Somewhere inside the log, so that a commit is torn in the middle.
        size = rng.randrange(self._path.with_name("perdure.db-wal").stat().st_size // 4 + 1)
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
        yield
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


class PostgresStore(ExitStack):
    def open(self, folder):
        self._cluster = self.enter_context(PostgresCluster())
        self._proxy = self.enter_context(Proxy(self._cluster.port))
        self.url = self._cluster.url
        proxied = through(self.url, self._proxy.port)
        self.routes = [proxied, self.enter_context(pgbouncer(self.url, pool_size=20)), proxied, self.url]
        self.faults = {
            "immediate stop": self._immediate_stop,
            "cut connections": self._cut,
            "frozen connections": self._freeze,
            "lost replies": self._lose_replies,
        }

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    @contextmanager
    def _immediate_stop(self, pids, rng):
        self._cluster.stop("immediate")
        yield
        self._cluster.start()

    @contextmanager
    def _cut(self, pids, rng):
        self._proxy.cut()
        yield

    @contextmanager
    def _freeze(self, pids, rng):
        self._proxy.freeze()
        yield
        self._proxy.thaw()

    @contextmanager
    def _lose_replies(self, pids, rng):
        self._proxy.lose_reply = lambda *transaction: rng.random() < 0.3
        yield
        self._proxy.lose_reply = None


STORES = {"sqlite": SQLiteStore, "postgres": PostgresStore}
