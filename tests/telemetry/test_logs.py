import logging

import pytest

import perdure
from perdure import Client, RetryPolicy, RunStalled, Worker, receive, step, workflow
from tests.support.waiting import eventually

own = logging.getLogger("shop")
SECRET = "4111-1111"


@pytest.fixture(autouse=True)
def _filtered(caplog):
    caplog.set_level(logging.DEBUG)
    caplog.handler.addFilter(fields := perdure.LogFilter())
    yield
    caplog.handler.removeFilter(fields)


def fields(record):
    return record.run_id, record.workflow, record.step, record.attempt


@step.idempotent(retry=RetryPolicy(base=0.001))
def on_thread() -> None:
    own.info("on a thread")
    if perdure.current().attempt == 1:
        raise OSError


@step.idempotent
async def on_loop() -> None:
    own.info("on the loop")
    perdure.logger.info("through the adapter")


@workflow
async def chatty() -> None:
    own.info("before")
    perdure.logger.info("before, through the adapter")
    await on_thread()
    await receive("go")
    own.info("after")
    await on_loop()


def test_every_logger_carries_the_fields_and_a_replay_repeats_nothing(sqlite_url, caplog):
    with Client(sqlite_url) as client:
        run = client.start(chatty())
        with Worker([chatty], url=sqlite_url):
            eventually(lambda: run.status().detail == "receive:go")
        run.send("go")
        with Worker([chatty], url=sqlite_url):
            run.result(10)
    own.info("outside")

    said = [each for each in caplog.records if each.name in ("shop", "perdure.workflow")]
    body = run.id, "chatty", None, None
    assert [(each.message, fields(each)) for each in said] == [
        ("before", body),
        ("before, through the adapter", body),
        ("on a thread", (run.id, "chatty", "on_thread", 1)),
        ("on a thread", (run.id, "chatty", "on_thread", 2)),
        ("after", body),
        ("on the loop", (run.id, "chatty", "on_loop", 1)),
        ("through the adapter", (run.id, "chatty", "on_loop", 1)),
        ("outside", (None, None, None, None)),
    ]


@step.idempotent(retry=RetryPolicy(max_attempts=2, base=0.001))
def refuse(card: str) -> None:
    perdure.context["card"] = card
    raise ValueError(card)


@step.at_most_once
def doubtful(card: str) -> None:
    raise OSError(card)


@step.idempotent
def unstorable(card: str) -> int:
    return card


@workflow
async def pay(how: str, card: str) -> None:
    await {"refuse": refuse, "doubtful": doubtful, "unstorable": unstorable}[how](card)


def test_the_engines_messages_name_the_run_and_hold_no_payload(url, caplog):
    with Client(url) as client, Worker([pay], url=url):
        runs = [client.start(pay(how, SECRET), key=how + SECRET) for how in ("refuse", "doubtful", "unstorable")]
        for run in runs:
            with pytest.raises(RunStalled):
                run.result(10)

    failures = [fields(each) for each in caplog.records if "failed with ValueError" in each.message]
    assert failures == [(runs[0].id, "pay", "refuse", 1), (runs[0].id, "pay", "refuse", 2)]
    stalls = [each.run_id for each in caplog.records if "is stalled" in each.message]
    assert sorted(stalls) == sorted(run.id for run in runs)
    assert SECRET not in caplog.text + repr([vars(each) for each in caplog.records])
