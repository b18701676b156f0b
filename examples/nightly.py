"""A nightly job that pages through a table and gives each row a run of its own.

python -m examples.nightly         one night, now
perdure worker examples.nightly:worker      every night
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from tempfile import TemporaryDirectory

from perdure import Client, GroupCounts, Page, Worker, resource, schedule, spawn_each, step, workflow

PAGE = 100


@step.idempotent
async def next_accounts(day: date, cursor: int = 0) -> Page[int]:
    """Only the cursor is stored, so the table may be of any size."""
    query = "select id from accounts where id > ? order by id limit ?"
    ids = [id for (id,) in resource(sqlite3.Connection).execute(query, (cursor, PAGE))]
    return Page([statement(id, day) for id in ids], ids[-1] if len(ids) == PAGE else None)


@step.idempotent
async def write_statement(account: int, day: date) -> None:
    query = "insert or ignore into statements select id, ?, 100 * spent / budget from accounts where id = ?"
    resource(sqlite3.Connection).execute(query, (day.isoformat(), account))


@workflow(on_error="fail")  # a bad row is counted, where a stalled one would keep the night waiting
async def statement(account: int, day: date) -> None:
    await write_statement(account, day)


@workflow
async def nightly(tick: datetime) -> GroupCounts:
    group = await spawn_each(next_accounts(tick.date()), limit=20)
    return await group.wait()


@contextmanager
def shop() -> Iterator[sqlite3.Connection]:
    """Stands in for the application's database."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("create table accounts (id integer primary key, spent integer, budget integer)")
        db.execute("create table statements (account integer, day text, percent integer, primary key (account, day))")
        db.executemany("insert into accounts values (?, ?, 500)", [(id, 2 * id) for id in range(1, 251)])
        yield db


every_night = schedule(nightly, cron="30 2 * * *", tz="America/New_York", overlap="skip", catch_up=3)
worker = Worker([statement], schedules=[every_night], lifespan=shop)


def main() -> None:
    with TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/nightly.db"
        worker.configure(url=url)
        with Client(url) as client, worker:
            print(client.trigger_schedule(every_night).result())
            print(f"The next tick is at {client.schedules()[0].next_at}.")


if __name__ == "__main__":
    main()
