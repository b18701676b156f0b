"""What each contract allows after a success, an error and a lost worker."""

import asyncio
from datetime import timedelta

import pytest

from perdure import AUTO, Done, NotDone, RetryPolicy, StepAborted, step, workflow
from perdure.testing import Simulator
from tests.steps.scripts import (
    Declined,
    RateLimited,
    Slow,
    answers,
    attempts,
    called,
    entry,
    exact,
    scripted,
    stalls,
)

CONTRACTS = ["idempotent", "keyed", "at_most_once"]
WRITERS = ["keyed", "at_most_once"]


@pytest.mark.parametrize("contract", CONTRACTS)
def test_success_at_once_is_one_attempt_and_one_answer(checkout, contract, sync):
    sim, run = checkout(scripted(contract, "paid", sync=sync))
    began = sim.now
    assert run.result() == "paid"
    assert [(each.kind, each.detail) for each in sim.trace if each.name == "charge"] == [
        ("attempt", {"amount": 5}),
        ("ended", "ok"),
        ("delivered", "completed"),
    ]
    assert called(sim) == ["reserve", "charge", "receipt"]
    assert sim.now == began


def test_a_keyed_retry_sends_the_same_key_and_payload_though_an_attempt_mutates_it():
    sent = []

    @step.keyed(retry=exact(3))
    def charge(order: dict[str, list[int]], idempotency_key: str = AUTO) -> int:
        sent.append((idempotency_key, list(order["items"])))
        order["items"].append(99)
        if len(sent) < 3:
            raise ConnectionError
        return len(sent)

    @workflow
    async def checkout() -> list[int]:
        order = {"items": [1, 2]}
        await charge(order)
        return order["items"]

    with Simulator([checkout]) as sim:
        assert sim.start(checkout()).result() == [1, 2]
    assert sent == [(sent[0][0], [1, 2])] * 3


def test_a_keyed_step_stays_in_its_budget_and_its_exhaustion_is_unknown_not_failed(checkout, sync):
    sim, run = checkout(scripted("keyed", ConnectionError, sync=sync, retry=exact(4)), on_error="fail")
    stalls(run, "outcome_unknown")
    sim.advance(timedelta(days=1))
    assert [each.attempt for each in attempts(sim)] == [1, 2, 3, 4]
    assert len({each.key for each in attempts(sim)}) == 1
    assert (answers(sim), entry(run).state) == ([], "unknown")


def test_a_keyed_step_retries_only_the_errors_that_its_policy_allows(checkout):
    sim, run = checkout(scripted("keyed", ConnectionError, KeyError, "paid", retry=exact(9, retry_on=[OSError])))
    stalls(run, "outcome_unknown")
    assert called(sim) == ["reserve", "charge", "charge"]


@pytest.mark.parametrize(
    ("contract", "retry"),
    [
        ("keyed", None),
        ("keyed", RetryPolicy(9)),
        ("keyed", RetryPolicy(9, retry_on=[Exception])),
        ("at_most_once", None),
    ],
)
def test_a_decline_gives_one_attempt_no_success_and_no_receipt(checkout, contract, retry, sync):
    charge = scripted(contract, Declined("no funds"), "paid", sync=sync, no_effect_on=[Declined], retry=retry)
    sim, run = checkout(charge, retry=RetryPolicy(9))
    assert isinstance(stalls(run, "step_failed").__cause__, Declined)
    assert called(sim) == ["reserve", "charge"]
    assert answers(sim) == ["failed"]


@pytest.mark.parametrize("contract", WRITERS)
def test_a_refusal_is_retried_by_a_policy_that_names_it(checkout, contract):
    options = {"no_effect_on": [Declined, RateLimited], "retry": exact(5, retry_on=[RateLimited])}
    sim, run = checkout(scripted(contract, RateLimited, RateLimited, Declined, **options))
    assert isinstance(stalls(run, "step_failed").__cause__, Declined)
    assert len(attempts(sim)) == 3


def test_a_later_refusal_does_not_clear_an_earlier_doubt(checkout):
    sim, run = checkout(scripted("keyed", ConnectionError, Declined, no_effect_on=[Declined]))
    stalls(run, "outcome_unknown")
    assert (len(attempts(sim)), answers(sim)) == (2, [])


def test_an_at_most_once_step_is_not_repeated_after_an_error_that_proves_nothing(checkout, sync):
    sim, run = checkout(scripted("at_most_once", ConnectionError, "paid", sync=sync), retry=RetryPolicy(9))
    stalls(run, "outcome_unknown")
    assert called(sim) == ["reserve", "charge"]


@pytest.mark.parametrize("contract", ["idempotent", "keyed"])
def test_an_attempt_lost_with_its_worker_is_made_again_and_spends_no_budget(checkout, contract, sync):
    sim, run = checkout(scripted(contract, Slow(10), "again", sync=sync, retry=exact(1)))
    sim.advance(1)
    sim.crash()
    assert run.result() == "again"
    first, second = attempts(sim)
    assert (first.key, first.detail) == (second.key, second.detail)
    assert called(sim) == ["reserve", "charge", "charge", "receipt"]


def test_an_at_most_once_attempt_lost_with_its_worker_waits_for_a_person(checkout, sync):
    sim, run = checkout(scripted("at_most_once", Slow(10), sync=sync))
    sim.advance(1)
    sim.crash()
    stalls(run, "outcome_unknown")
    assert [each.end for each in entry(run).attempt_log] == ["lost"]
    run.resolve("charge", Done("found"))
    assert run.result() == "found"
    assert called(sim) == ["reserve", "charge", "receipt"]


def test_a_call_that_keeps_losing_its_worker_stalls_after_five_losses(checkout):
    sim, run = checkout(scripted("idempotent", *[Slow(100)] * 5, "paid"))
    for _ in range(5):
        sim.advance(5)
        sim.crash()
    stalls(run, "crash_loop")
    assert len(attempts(sim)) == 5
    run.retry()
    assert run.result() == "paid"


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError()])
def test_a_step_that_raises_a_base_exception_does_not_take_the_worker_down(checkout, error, sync):
    _, run = checkout(scripted("idempotent", error, sync=sync, retry=exact(1)))
    assert isinstance(stalls(run, "step_failed").__cause__, StepAborted)


def test_two_runs_and_two_calls_in_one_run_never_share_a_key():
    charge = scripted("keyed", "paid")

    @workflow
    async def twice() -> None:
        await charge(5)
        await charge(5)

    with Simulator([twice]) as sim:
        for run in [sim.start(twice()), sim.start(twice()), sim.start(twice(), key="a")]:
            run.result()
        sim.advance(1)
        sim.client.prune(older_than=0)
        sim.start(twice(), key="a").result()
        keys = [each.key for each in sim.trace if each.kind == "attempt"]
    assert len(set(keys)) == len(keys) == 8


def test_a_key_is_the_same_after_a_takeover_an_operators_retry_and_a_resolve(checkout):
    acts = Declined, Slow(10), ConnectionError, "paid"
    sim, run = checkout(scripted("keyed", *acts, no_effect_on=[Declined], retry=exact(1)))
    stalls(run, "step_failed")
    run.retry()
    sim.advance(1)
    sim.crash()
    stalls(run, "outcome_unknown")
    run.resolve("charge", NotDone())
    assert run.result() == "paid"
    assert [each.key for each in attempts(sim)] == [entry(run).key] * 4


def test_a_key_that_the_caller_passes_reaches_the_parameter_named_by_key_param():
    @step.keyed(key_param="token")
    def charge(token: str = AUTO) -> str:
        return token

    @workflow
    async def checkout() -> list[str]:
        return [await charge("order-1"), await charge(token=AUTO)]

    with Simulator([checkout]) as sim:
        run = sim.start(checkout())
        assert run.result() == [each.key for each in run.history()]
        assert run.result()[0] == "order-1"


@pytest.mark.parametrize(("downtime", "made"), [(timedelta(hours=23), 2), (timedelta(hours=24), 1)])
def test_a_key_is_reused_only_inside_its_window(checkout, downtime, made):
    sim, run = checkout(scripted("keyed", Slow(10), "paid"))
    sim.advance(1)
    sim.crash()
    sim.skip(downtime)
    sim.advance(60)
    assert len(attempts(sim)) == made
    assert run.status().reason == (None if made == 2 else "outcome_unknown")


def test_the_window_counts_from_the_first_attempt_in_doubt(checkout):
    policy = exact(20, base=40, cap=40, retry_on=[RateLimited, ConnectionError])
    acts = *[RateLimited] * 3, ConnectionError
    sim, run = checkout(scripted("keyed", *acts, no_effect_on=[RateLimited], retry=policy, window=100))
    stalls(run, "outcome_unknown")
    assert [(each.at - sim.trace[0].at).seconds for each in attempts(sim)] == [0, 40, 80, 120, 160, 200]


def test_a_fake_is_held_to_the_contract_of_its_step(checkout):
    charge = scripted("at_most_once", "real")
    sim, run = checkout(charge)
    sim.fake(charge, lambda amount, key: amount / 0)
    assert "ZeroDivisionError" in str(stalls(run, "outcome_unknown"))
