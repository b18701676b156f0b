"""Starting, finding and reading runs."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from perdure import (
    Client,
    Fail,
    KeyConflict,
    RunCancelled,
    RunFailed,
    RunNotFound,
    UsageError,
    Worker,
    now,
    step,
    workflow,
)
from perdure.testing import Simulator


@step.idempotent
def double(amount: Decimal) -> Decimal:
    return amount * 2


@workflow
async def order(amount: Decimal, tags: frozenset[str] = frozenset()) -> Decimal:
    if amount < 0:
        raise Fail("a negative amount")
    return await double(await double(amount))


@workflow
async def refund(number: int) -> int:
    return number


ONE = Decimal(1)


@pytest.fixture
def client(url):
    with Client(url) as client:
        yield client


def test_a_key_names_one_run_of_one_workflow(client):
    run = client.start(order(ONE), key="a")
    assert client.start(order(amount=Decimal("1.0"), tags=frozenset()), key="a") == run
    assert client.get(order, "a") == client.get("order", "a") == client.get_by_id(run.id) == run
    with pytest.raises(KeyConflict, match=run.id):
        client.start(order(Decimal(2)), key="a")
    others = [client.start(refund(1), key="a"), client.start(order(ONE), key="A"), client.start(order(ONE))]
    assert len({run, *others, client.start(order(ONE))}) == len(client.list()) == 5
    assert run.status().arguments == {"amount": "1"}


def test_keys_are_kept_exactly(client):
    keys = [0, UUID(int=7), "a", "a ", "%", "_", "'; --", "\\", "NULL", '{"a"}', "é", "e\u0301", "\U0001f4a5" * 500]
    runs = [client.start(refund(number), key=key) for number, key in enumerate(keys)]
    assert [client.get(refund, key) for key in keys] == runs
    assert [client.list(key=key) for key in keys] == [[run] for run in runs]
    assert [run.status().key for run in runs] == list(map(str, keys))


def test_clients_that_start_one_key_at_once_get_one_run(client):
    with ThreadPoolExecutor(8) as threads:
        runs = list(threads.map(lambda number: client.start(refund(number // 8), key=number // 8), range(40)))
    assert len(set(runs)) == len(client.list()) == 5


def test_start_many_keeps_the_order_and_finds_runs_that_exist(client):
    known = client.start(refund(2), key=2)
    runs = client.start_many((refund(number) for number in (3, 2, 1, 3)), key=lambda call: call.args[0])
    assert [run.status().arguments["number"] for run in runs] == [3, 2, 1, 3]
    assert (runs[1], runs[3]) == (known, runs[0])
    assert client.start_many([]) == []


def test_start_many_starts_none_if_one_conflicts(client):
    known = client.start(refund(0), key="taken")
    with pytest.raises(KeyConflict):
        client.start_many([refund(1), refund(2)], key=lambda call: ["", "free", "taken"][call.args[0]])
    with pytest.raises(KeyConflict):
        client.start_many([refund(1), refund(2)], key=lambda call: "same")
    assert client.list() == [known]


def test_each_end_of_a_run_reaches_result_status_and_history(client, url):
    good, bad, dropped = client.start(order(ONE)), client.start(order(-ONE)), client.start(order(ONE))
    dropped.cancel()
    with pytest.raises(TimeoutError):
        good.result(timeout=0.01)
    assert good.status().state == "queued"
    with Worker([order], url=url):
        assert repr(good.result(30)) == "Decimal('4')"
        with pytest.raises(RunFailed, match="a negative amount"):
            bad.result(30)
        with pytest.raises(RunCancelled):
            dropped.result(30)
    assert [run.status().state for run in (good, bad, dropped)] == ["completed", "failed", "cancelled"]
    assert [(each.name, each.kind, each.state, each.attempts, each.result) for each in good.history()] == [
        ("double", "step", "completed", 1, "2"),
        ("double#2", "step", "completed", 1, "4"),
    ]
    assert client.list(workflow=order, state=["failed", "cancelled"]) == [dropped, bad]


def test_a_list_is_newest_first_and_pages_without_gaps(client):
    runs = client.start_many(refund(number) for number in range(7))
    client.start(order(ONE))
    pages = [client.list(workflow=refund, limit=3)]
    while pages[-1]:
        pages.append(client.list(workflow=refund, limit=3, before=pages[-1][-1]))
    assert [run for page in pages for run in page] == runs[::-1]


def test_a_missing_run_is_not_found(client):
    for find in (lambda: client.get(order, "a"), lambda: client.get_by_id("nonsense")):
        with pytest.raises(RunNotFound):
            find()


def test_a_delayed_run_starts_on_time():
    @workflow
    async def clock() -> float:
        return now().timestamp()

    with Simulator([clock]) as sim:
        began = sim.now.timestamp()
        assert sim.start(clock(), delay=timedelta(hours=1)).result() == began + 3600


async def plain() -> None: ...


@pytest.mark.parametrize(
    ("use", "says"),
    [
        (lambda client: client.start(refund), r"start\(refund\(\.\.\.\)\)"),
        (lambda client: client.start(plain()), "@workflow"),
        (lambda client: client.start(refund("one")), "number"),
        (lambda client: client.start(refund(1), key=""), "not empty"),
        (lambda client: client.start(refund(1), key=1.5), "str, an int or a UUID"),
        (lambda client: client.start(refund(1), key=True), "str, an int or a UUID"),
        (lambda client: client.start(refund(1), key="k" * 2001), "limit is 2,000"),
        (lambda client: client.start(refund(1), delay="1h"), "timedelta"),
        (lambda client: client.start(refund(1), queue=""), "queue"),
        (lambda client: client.start(refund(1), priority=2**40), "priority"),
        (lambda client: client.start_many([refund(1)], key="a"), "function of the call"),
        (lambda client: client.start_many([refund(1), 2]), "@workflow"),
        (lambda client: client.start_many(refund(1)), "start_many"),
        (lambda client: client.list(state="done"), "completed"),
        (lambda client: client.list(limit=0), "positive"),
    ],
)
def test_bad_input_is_refused_with_the_fix_before_anything_is_stored(sqlite_url, use, says):
    with Client(sqlite_url) as client:
        with pytest.raises(UsageError, match=says):
            use(client)
        assert client.list() == []


def test_a_body_cannot_use_a_client():
    @workflow
    async def sneaky() -> None:
        sim.start(refund(1))

    with Simulator([sneaky]) as sim:
        with pytest.raises(RunFailed, match="Use spawn"):
            sim.start(sneaky()).result()
        assert sim.client.list(workflow=refund) == []
