"""`@step.transactional`: its writes commit with its checkpoint, or not at all."""

import random
import threading
import time
from contextlib import suppress

import pytest

from perdure import Client, DefinitionError, RetryPolicy, RunStalled, Worker, current, repeat, step, workflow
from tests.support.waiting import eventually
from tests.transactions.flows import count, greet

QUICKLY = RetryPolicy(max_attempts=3, base=0.001)
ONCE = RetryPolicy(max_attempts=1)


@pytest.fixture(autouse=True)
def _tables(client, query):
    query("create table turns (id integer)")


@pytest.fixture
def turns(url):
    """The table's name on a connection that has no search path."""
    return "turns" if "sqlite" in url else f"{url.rpartition('schema=')[2]}.turns"


@pytest.fixture
def perform(url, client):
    def perform(call, *others):
        @workflow
        async def only():
            return await call()

        with Worker([only, *others], url=url):
            return client.start(only()).result(20)

    return perform


def test_a_counter_is_exact_after_repeated_kills(url, client, query, workers, ledger):
    query("create table counter (n integer)")
    query("insert into counter values (0)")
    options = {} if "sqlite" in url else {"PGOPTIONS": f"-c search_path={url.rpartition('schema=')[2]}"}
    runs, rng = client.start_many(count(run, 40) for run in range(4)), random.Random(1)

    def start():
        return workers.start("tests.transactions.flows", url, "--lease", 0.3, env=options)

    start().wait()  # it kills itself between a write and its checkpoint
    for _ in range(3):
        worker, steps = start(), rng.randint(10, 25)
        eventually(lambda: len(ledger.lines(pid=worker.pid)) >= steps)  # noqa: B023
        worker.kill()
    start()
    for run in runs:
        run.result(60)
    assert query("select n from counter") == [160]
    assert query("select id from turns order by id") == [run * 1000 + turn for run in range(4) for turn in range(40)]
    assert len(ledger.lines()) > 160


def test_errors_roll_back_and_are_retried(perform, query, turns):
    @step.transactional(retry=QUICKLY)
    def write(connection) -> int:
        connection.execute(f"insert into {turns} values ({current().attempt})")
        if current().attempt == 1:
            raise ValueError
        if current().attempt == 2:
            connection.execute("select * from no_such_table")
        return current().attempt

    assert perform(write) == 3
    assert query("select id from turns") == [3]


def test_a_result_that_cannot_be_stored_rolls_back(perform, query, turns):
    @step.transactional
    def write(connection):
        connection.execute(f"insert into {turns} values (1)")
        return threading.Lock()

    with pytest.raises(RunStalled) as caught:
        perform(write)
    assert (caught.value.reason, query("select id from turns")) == ("unstorable_result", [])


def leave_block(connection):
    with connection:
        pass


@pytest.mark.parametrize(
    "end", [lambda c: c.commit(), lambda c: c.rollback(), leave_block], ids=["commit", "rollback", "with"]
)
def test_ending_the_transaction_is_refused(perform, query, turns, end):
    @step.transactional(retry=ONCE)
    def write(connection) -> None:
        connection.execute(f"insert into {turns} values (1)")
        end(connection)

    with pytest.raises(RunStalled, match="(?i)commit|rollback"):
        perform(write)
    assert query("select id from turns") == []


@pytest.mark.parametrize("statements", ["commit", "commit; begin", "rollback; begin"])
def test_ending_it_in_sql_is_never_taken_for_success_or_repeated(perform, query, turns, statements):
    @step.transactional(retry=QUICKLY)
    def write(connection) -> None:
        connection.execute(f"insert into {turns} values (1)")
        for statement in statements.split(";"):
            connection.execute(statement)

    with pytest.raises(RunStalled, match="(?i)commit"):
        perform(write)
    assert len(query("select id from turns")) <= 1


def test_a_swallowed_database_error_never_splits_writes_from_the_outcome(perform, query, turns):
    @step.transactional(retry=ONCE)
    def write(connection) -> list[int]:
        connection.execute(f"insert into {turns} values (1)")
        with suppress(Exception):  # PostgreSQL has now aborted the transaction, and SQLite has not
            connection.execute("select * from no_such_table")
        return [1]

    reported = []
    with suppress(RunStalled):
        reported = perform(write)
    assert query("select id from turns") == reported


def test_a_constraint_that_fails_at_the_commit_is_the_steps_error(perform, query, turns):
    query("create table parents (id integer primary key)")
    query("create table children (id integer references parents deferrable initially deferred)")

    @step.transactional(retry=QUICKLY)
    def write(connection) -> int:
        connection.execute(f"insert into {turns.replace('turns', 'children')} values ({current().attempt})")
        connection.execute(f"insert into {turns.replace('turns', 'parents')} values (2)")
        return current().attempt

    assert perform(write) == 2
    assert query("select id from children") == [2]


def test_savepoints_and_starts_are_part_of_it(url, client, perform, query, turns):
    @step.transactional(retry=QUICKLY)
    def write(connection) -> None:
        connection.execute("savepoint mine")
        connection.execute(f"insert into {turns} values (1)")
        connection.execute("rollback to savepoint mine")
        with Client(url) as inner:
            inner.start(greet(str(current().attempt)), connection=connection)
        if current().attempt == 1:
            raise ValueError

    perform(write)
    assert query("select id from turns") == []
    assert [run.status().arguments for run in client.list(workflow=greet)] == [{"name": "2"}]


def test_each_tick_of_a_repeat_commits_once(perform, query, turns):
    @step.transactional
    def write(connection) -> None:
        connection.execute(f"insert into {turns} values (1)")

    @step.idempotent
    def done() -> bool:
        return len(query("select id from turns")) >= 3

    perform(lambda: repeat(write(), every=0.02, until=done()))
    assert query("select id from turns") == [1, 1, 1]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)  # on SQLite, nobody else can write meanwhile
def test_a_step_whose_run_was_taken_rolls_back(url, client, query, turns):
    began, taken = threading.Event(), threading.Event()

    @step.transactional
    def write(connection) -> int:
        connection.execute(f"insert into {turns} values ({current().attempt})")
        if current().attempt == 1:
            began.set()
            taken.wait(20)
        return current().attempt

    @workflow
    async def only() -> int:
        return await write()

    with Worker([only], url=url):
        run = client.start(only())
        assert began.wait(20)
        run.unlock()
        assert run.result(20) == 2
        taken.set()
    assert query("select id from turns") == [2]


def test_a_slow_one_costs_no_other_run_its_lease(url, client, query, turns):
    lease, began, ended, calls = 0.5, threading.Event(), threading.Event(), []

    @step.transactional
    def slow(connection) -> None:
        calls.append("slow")
        connection.execute(f"insert into {turns} values (1)")
        time.sleep(4 * lease)

    @step.at_most_once
    def hold() -> None:
        calls.append("hold")
        began.set()
        ended.wait(20)

    @workflow
    async def writer() -> None:
        await slow()

    @workflow
    async def bystander() -> None:
        await hold()

    flows = [writer, bystander]
    with Worker(flows, url=url, lease=lease), Worker(flows, url=url, lease=lease):
        other = client.start(bystander())
        assert began.wait(20)
        client.start(writer()).result(20)
        time.sleep(lease)  # in which a takeover would come
        ended.set()
        other.result(20)
    assert calls == ["hold", "slow"]
    assert [attempt.end for attempt in other.history()[0].attempt_log] == ["ok"]
    assert query("select id from turns") == [1]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_what_it_cannot_cover_is_refused_at_definition():
    async def awaited(connection) -> None: ...
    def unconnected() -> None: ...
    def plain(connection) -> None: ...

    for function, options in ((awaited, {}), (unconnected, {}), (plain, {"no_effect_on": [ValueError]})):
        with pytest.raises(DefinitionError):
            step.transactional(function, **options)
