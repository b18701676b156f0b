"""`connection=` through `AsyncClient`."""

import asyncio
from contextlib import asynccontextmanager

import psycopg
import pytest
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from perdure import AsyncClient, KeyConflict, UsageError, Worker
from tests.transactions.flows import greet, limited, listen

on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)
each_kind = pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgres", "psycopg"),
        ("postgres", "psycopg connection"),
        ("postgres", "asyncpg session"),
        ("sqlite", "aiosqlite session"),
    ],
    indirect=["url"],
)


@asynccontextmanager
async def connected(url, kind="psycopg"):
    address = url if "sqlite" in url else url.rpartition("schema=")[0][:-1]
    if kind == "psycopg":
        async with await psycopg.AsyncConnection.connect(address, row_factory=dict_row) as connection:
            yield connection
        return
    driver, form = kind.split()
    engine = create_async_engine(address.replace("://", f"+{driver}://"))
    async with engine.connect() if form == "connection" else AsyncSession(engine) as connection:
        yield connection
    await engine.dispose()


@each_kind
def test_runs_and_events_exist_exactly_when_the_caller_commits(url, kind):
    async def main():
        async with AsyncClient(url) as client, Worker([listen], url=url), connected(url, kind) as connection:
            for word, end in (("dropped", connection.rollback), ("100%", connection.commit)):
                run = await client.start(listen(), key=word, connection=connection)
                await run.send("word", word, connection=connection)
                assert await client.list() == []
                await end()
            assert await client.list() == [run]
            assert await run.result(20) == "100%"

    asyncio.run(main())


@each_kind
def test_a_conflict_undoes_only_its_batch(url, kind):
    async def main():
        async with AsyncClient(url) as client, connected(url, kind) as connection:
            run = await client.start(greet("other"), key="b", connection=connection)
            with pytest.raises(KeyConflict):
                await client.start_many(map(greet, "abc"), key=lambda call: call.args[0], connection=connection)
            await connection.commit()
            assert await client.list() == [run]

    asyncio.run(main())


@on_postgres
def test_a_start_that_is_cancelled_while_it_waits_for_a_lock_leaves_nothing(url, query):
    async def main():
        async with AsyncClient(url) as client, connected(url) as holder, connected(url) as waiter:
            await client.start(limited("b"), key="b", connection=holder)
            task = asyncio.create_task(
                client.start_many(map(limited, "ab"), key=lambda call: call.args[0], connection=waiter)
            )
            while not query(f"select 1 from pg_locks where pid = {waiter.info.backend_pid} and not granted"):
                await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await holder.rollback()
            kept = await client.start(greet("c"), connection=waiter)
            await waiter.commit()
            assert await client.list() == [kept]

    asyncio.run(main())


@on_postgres
def test_more_callers_than_a_pool_has_threads_may_wait_for_one_key(url):
    async def order(client):
        async with connected(url) as connection:
            run = await client.start(listen(), key="one", connection=connection)
            await run.send("word", connection=connection)
            return run

    async def main():
        async with AsyncClient(url) as client:
            assert list(set(await asyncio.gather(*(order(client) for _ in range(40))))) == await client.list()

    asyncio.run(main())


def test_a_blocking_connection_is_used_on_its_own_thread(url, connect):
    async def main():
        async with AsyncClient(url) as client:
            connection = connect()
            run = await client.start(greet("a"), connection=connection)
            assert await client.list() == []
            connection.commit()
            assert await client.list() == [run]

    asyncio.run(main())


@each_kind
def test_the_blocking_client_points_to_the_other(url, client, kind):
    async def main():
        async with connected(url, kind) as connection:
            with pytest.raises(UsageError, match="Pass it to an AsyncClient"):
                client.start(greet("a"), connection=connection)

    asyncio.run(main())
