"""A worker in this process, with real threads and a real clock."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager

import pytest

from perdure import (
    Client,
    Done,
    InvalidState,
    NotDone,
    RetryPolicy,
    RunStalled,
    Timeout,
    UsageError,
    Worker,
    current,
    resource,
    step,
    workflow,
)
from tests.support.waiting import eventually


class Pool:
    closed = False


@step.idempotent(retry=RetryPolicy(1))
def on_a_thread() -> bool:
    return resource(Pool).closed or asyncio._get_running_loop() is not None


@step.idempotent
async def on_the_loop() -> bool:
    return resource(Pool).closed or resource(asyncio.AbstractEventLoop) is not asyncio.get_running_loop()


@workflow
async def pooled() -> list[bool]:
    return [await on_a_thread(), await on_the_loop()]


@contextmanager
def plain_lifespan(pool):
    yield pool, asyncio.get_running_loop()
    pool.closed = True


@asynccontextmanager
async def async_lifespan(pool):
    with plain_lifespan(pool) as values:
        yield values


@pytest.mark.parametrize("lifespan", [plain_lifespan, async_lifespan, lambda pool: lambda: async_lifespan(pool)])
def test_steps_reach_the_values_of_the_lifespan_which_ends_with_the_worker(sqlite_url, lifespan):
    pool = Pool()
    with Worker([pooled], url=sqlite_url, lifespan=lifespan(pool)), Client(sqlite_url) as client:
        assert client.start(pooled()).result(30) == [False, False]
    assert pool.closed


def test_a_resource_that_the_lifespan_lacks_is_named(sqlite_url):
    with Worker([pooled], url=sqlite_url), Client(sqlite_url) as client:
        with pytest.raises(RunStalled, match="lifespan yields no value of type Pool"):
            client.start(pooled()).result(30)


def test_a_lifespan_that_fails_stops_the_worker_before_it_claims_anything(sqlite_url):
    def unreachable():
        raise ConnectionError("no provider")

    with Client(sqlite_url) as client:
        run = client.start(pooled())
        with pytest.raises(ConnectionError), Worker([pooled], url=sqlite_url, lifespan=unreachable):
            pass
        assert run.status().state == "queued"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"workflows": []}, "at least one workflow"),
        ({"workflows": [on_a_thread]}, "not a workflow"),
        ({"concurrency": 0}, "positive"),
        ({"lease": 0}, "more than zero"),
        ({"lease": "15"}, "seconds"),
        ({"queues": []}, "at least one queue"),
        ({"url": "shop.db"}, "not a URL"),
    ],
)
def test_a_bad_setting_is_refused_when_the_worker_is_made(options, says):
    with pytest.raises(UsageError, match=says):
        Worker(**{"workflows": [pooled], **options})


def test_concurrency_is_reached_and_never_passed(sqlite_url):
    barrier, inside, seen = threading.Barrier(3, timeout=30), set(), []

    @step.at_most_once
    def meet(number: int) -> None:
        inside.add(number)
        barrier.wait()
        seen.append(len(inside))
        inside.remove(number)

    @workflow
    async def guest(number: int) -> None:
        await meet(number)

    with Worker([guest], url=sqlite_url, concurrency=3), Client(sqlite_url) as client:
        for run in client.start_many(guest(number) for number in range(12)):
            run.result(30)
    assert max(seen) == 3


def test_the_start_of_an_attempt_and_the_outcome_before_it_are_stored_before_it_runs(url):
    @step.at_most_once
    def look() -> list[str]:
        return [each.state for each in client.get_by_id(current().run_id).history()]

    @workflow
    async def looking() -> list[list[str]]:
        return [await look(), await look()]

    with Worker([looking], url=url), Client(url) as client:
        assert client.start(looking()).result(30) == [["running"], ["completed", "running"]]


def test_stopping_lets_an_attempt_end_starts_nothing_new_and_hands_the_run_back(url):
    began = []

    @step.at_most_once
    def write(name: str) -> None:
        began.append(name)
        eventually(lambda: name == "second" or current().stop_requested)

    @workflow
    async def two_writes() -> None:
        await write("first")
        await write("second")

    with Client(url) as client:
        run = client.start(two_writes())
        with Worker([two_writes], url=url):
            eventually(lambda: began)
        assert (began, run.status().state) == (["first"], "queued")
        with Worker([two_writes], url=url):
            run.result(30)
        assert [[each.end for each in call.attempt_log] for call in run.history()] == [["ok"], ["ok"]]


def held_charge(**options):
    """A workflow whose charge ends only once the event is set; that event; and the attempts that were made."""
    release, effects = threading.Event(), []

    @step.at_most_once(**options)
    def charge() -> str:
        effects.append(current().attempt)
        release.wait(30)
        return "late"

    @workflow
    async def checkout() -> str:
        return await charge()

    return checkout, release, effects


def test_a_real_thread_that_outlives_its_timeout_is_waited_for_and_gives_the_result(url):
    checkout, release, effects = held_charge(
        timeout=Timeout(0.05, then="unknown"), reconcile=lambda: NotDone(), retry=RetryPolicy(base=0)
    )
    with Worker([checkout], url=url), Client(url) as client:
        run = client.start(checkout())
        eventually(lambda: [each.state for each in run.history()] == ["reconciling"])
        with pytest.raises(InvalidState, match="still runs"):
            run.resolve("charge", NotDone())
        release.set()
        assert (run.result(30), effects) == ("late", [1])


@pytest.mark.parametrize("answered_first", [False, True])
def test_the_result_of_a_worker_that_lost_its_run_counts_only_while_the_outcome_is_unknown(url, answered_first):
    checkout, release, effects = held_charge()
    with Worker([checkout], url=url), Worker([checkout], url=url), Client(url) as client:
        run = client.start(checkout())
        eventually(lambda: effects)
        run.unlock()
        with pytest.raises(RunStalled, match="outcome_unknown"):
            run.result(30)
        with pytest.raises(InvalidState, match="still runs"):
            run.resolve("charge", NotDone())
        if answered_first:
            run.resolve("charge", Done("by hand"))
            run.result(30)
        release.set()
        eventually(lambda: "late:charge" in [each.name for each in run.history()])
        assert (run.result(30), effects) == ("by hand" if answered_first else "late", [1])
