"""A step costs one commit, and a batch a number of statements that does not depend on its size."""

import asyncio
import re
from contextlib import contextmanager

import pytest

from perdure import Client, Worker, step, workflow
from perdure._store.postgres import Postgres
from perdure._store.queries import sources
from perdure._store.sqlite import SQLite
from tests.faults.tour import PATIENCE


class Recorded:
    def __init__(self, session):
        self._session, self.statements = session, []

    def __getattr__(self, name):
        return getattr(self._session, name)

    def run(self, query, /, **parameters):
        result = self._session.run(query, **parameters)
        self.statements.append((query, result))
        return result

    @property
    def wrote(self):
        writes = re.compile(r"\b(insert into|update|delete from) perdure\.")
        return any(writes.search(sources()[query]) and result.count for query, result in self.statements)


@pytest.fixture
def commits(monkeypatch):
    """The transactions of this process that changed something."""
    committed = []

    def recording(original):
        @contextmanager
        def session(self, **options):
            with original(self, **options) as real:
                yield (recorded := Recorded(real))
            if recorded.wrote:
                committed.append([query for query, _ in recorded.statements])

        return session

    for store in (SQLite, Postgres):
        monkeypatch.setattr(store, "session", recording(store.session))
    return committed


@step.idempotent
async def fetch(n: int) -> int:
    return n + 1


@step.at_most_once
def send(n: int) -> int:
    return n + 1


@workflow
async def chain(length: int, threaded: bool = False) -> int:
    n = 0
    while n < length:
        n = await (send if threaded else fetch)(n)
    return n


@workflow
async def fan(width: int) -> int:
    return len(await asyncio.gather(*map(fetch, range(width))))


def work(client, url, commits, calls):
    """The commits that a worker makes for these runs, all of which are there when it starts."""
    runs = client.start_many(calls)
    commits.clear()
    # No heartbeat falls due in a lease this long.
    with Worker([chain, fan], url=url, lease=3600, concurrency=1000):
        for run in runs:
            run.result(PATIENCE)
    return commits.copy()


@pytest.mark.parametrize("threaded", [False, True])
def test_a_step_costs_one_commit(client, url, commits, threaded):
    short, long = (work(client, url, commits, [chain(length, threaded)]) for length in (1, 21))
    assert len(long) - len(short) == 20
    assert sum(map(len, long)) - sum(map(len, short)) <= 2 * 20
    # The worker's arrival and leaving, the claim, the start mark and the end.
    assert len(short) <= 5


def test_many_runs_share_their_commits_and_statements(client, url, commits):
    one, many = (work(client, url, commits, [chain(3) for _ in range(count)]) for count in (1, 500))
    assert max(map(len, many)) <= max(map(len, one)) + 2  # a batch may mix steps with ends
    assert len(many) <= 3 * len(one)


def test_concurrent_calls_share_their_commits_and_statements(client, url, commits):
    narrow, wide = (work(client, url, commits, [fan(width)]) for width in (2, 500))
    assert max(map(len, wide)) <= max(map(len, narrow))
    assert len(wide) <= 2 * len(narrow)


def test_starting_many_runs_costs_what_starting_two_does(url, commits):
    with Client(url) as client:
        commits.clear()
        for first, count in ((0, 2), (2, 1000)):
            client.start_many(map(chain, range(first, first + count)), key=lambda call: call.args[0])
    two, thousand = commits
    assert two == thousand
