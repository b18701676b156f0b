import asyncio

import pytest

from perdure import RetryPolicy, RunFailed, RunStalled, WaitTimeout, context, now, sleep, step, wait_until, workflow
from perdure.testing import Simulator
from tests.waits.helpers import DAY, HOUR, attempted, elapsed, times, write


@step.idempotent(retry=RetryPolicy(max_attempts=5))
def delivered() -> str | None:
    raise NotImplementedError("each test scripts the answers")


def answer(sim, *answers):
    """Have the condition return or raise each of these in turn, and the last from then on."""
    left = list(answers)

    def check():
        given = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(given, Exception):
            raise given
        return given

    sim.fake(delivered, check)


def waiting(**options):
    @workflow(retry=RetryPolicy(max_attempts=9))
    async def flow() -> str:
        try:
            return await wait_until(delivered(), **options)
        except WaitTimeout:
            return f"gave up at {elapsed(now()):g}"

    return flow


def test_it_polls_until_truthy_and_leaves_one_entry():
    flow = waiting(every=60)
    with Simulator([flow]) as sim:
        answer(sim, *[None, ""] * 25, "signed")
        run = sim.start(flow())
        assert run.result() == "signed"
        assert times(sim, "delivered") == [60 * n for n in range(51)]
        assert [(entry.kind, entry.details["polls"]) for entry in run.history()] == [("wait_until", 51)]


@pytest.mark.parametrize(("last", "result"), [(None, "gave up at 150"), ("signed", "signed")])
def test_the_last_check_is_at_the_deadline(last, result):
    flow = waiting(every=60, timeout=150)
    with Simulator([flow]) as sim:
        answer(sim, None, None, None, last)
        assert sim.start(flow()).result() == result
        assert times(sim, "delivered") == [0, 60, 120, 150]


def test_a_timeout_of_zero_checks_once():
    flow = waiting(timeout=0)
    with Simulator([flow]) as sim:
        answer(sim, None)
        assert (sim.start(flow()).result(), times(sim, "delivered")) == ("gave up at 0", [0])


@pytest.mark.parametrize(("last", "result"), [(None, f"gave up at {DAY}"), ("signed", "signed")])
def test_after_downtime_past_the_deadline_it_checks_once_more(last, result):
    flow = waiting(every=60, timeout=HOUR)
    with Simulator([flow]) as sim:
        answer(sim, None, last)
        run = sim.start(flow())
        sim.run_until_idle()
        sim.skip(DAY)
        assert (run.result(), times(sim, "delivered")) == (result, [0, DAY])


def test_with_no_interval_it_checks_only_when_woken():
    flow = waiting(every=None)
    with Simulator([flow]) as sim:
        answer(sim, None, None, "signed")
        run = sim.start(flow())
        for _ in range(2):
            sim.advance(HOUR)
            run.send("unrelated")
            sim.crash()
            sim.advance(HOUR)
            run.wake()
        assert (run.result(), times(sim, "delivered")) == ("signed", [0, 2 * HOUR, 4 * HOUR])


@pytest.mark.parametrize("crash", [False, True])
def test_a_wake_during_a_check_that_then_says_no_is_not_lost(crash):
    flow, state = waiting(every=None), {}

    async def slow_check():
        seen = state.get("parcel")
        await asyncio.sleep(10)
        return seen

    with Simulator([flow]) as sim:
        sim.fake(delivered, slow_check)
        run = sim.start(flow())
        sim.advance(5)
        state["parcel"] = "signed"
        run.wake()
        sim.advance(6)
        if crash:
            sim.crash()
        assert run.result() == "signed"


def test_an_error_is_retried_by_neither_the_workflows_policy_nor_the_steps():
    flow = waiting(every=60)
    with Simulator([flow]) as sim:
        answer(sim, None, ConnectionError(), None, "signed")
        run = sim.start(flow())
        with pytest.raises(RunStalled, match="step_failed"):
            run.result()
        assert times(sim, "delivered") == [0, 60]
        run.retry()
        assert run.result() == "signed"


def test_its_own_policy_retries_errors_and_false_polls_are_not_attempts():
    flow = waiting(every=60, retry=RetryPolicy(max_attempts=2, base=5, jitter=False))
    with Simulator([flow]) as sim:
        answer(sim, None, None, None, ConnectionError(), "signed")
        assert (sim.start(flow()).result(), times(sim, "delivered")) == ("signed", [0, 60, 120, 180, 185])


def test_its_own_policy_runs_out_across_restarts():
    flow = waiting(every=60, retry=RetryPolicy(max_attempts=3, base=5, jitter=False))
    with Simulator([flow]) as sim:
        answer(sim, ConnectionError())
        run = sim.start(flow())
        sim.advance(6)
        sim.crash()
        with pytest.raises(RunStalled, match="ConnectionError"):
            run.result()
        assert times(sim, "delivered") == [0, 5, 15]


def test_an_unbounded_policy_ends_with_a_check_at_the_deadline():
    flow = waiting(timeout=100, retry=RetryPolicy(max_attempts=None, base=40, cap=40, jitter=False))
    with Simulator([flow]) as sim:
        answer(sim, ConnectionError())
        assert (sim.start(flow()).result(), times(sim, "delivered")) == ("gave up at 100", [0, 40, 80, 100])


@pytest.mark.parametrize(
    ("wait", "named"),
    [
        (lambda: wait_until(write()), "idempotent"),
        (lambda: wait_until(delivered(), retry=RetryPolicy(max_attempts=None)), "max_elapsed"),
    ],
)
def test_a_writer_as_the_condition_or_endless_retries_are_refused(wait, named):
    @workflow
    async def flow() -> None:
        await wait()

    with Simulator([flow]) as sim:
        with pytest.raises((RunStalled, RunFailed), match=named):
            sim.start(flow()).result(timeout=0)
        assert attempted(sim) == []


def test_what_polls_write_to_the_context_reaches_the_body_with_the_waits_outcome():
    @step.idempotent
    def third_time() -> bool:
        context["polls"] = context.get("polls", 0) + 1
        return context["polls"] == 3

    @workflow
    async def flow() -> list[int | None]:
        wait = asyncio.create_task(wait_until(third_time(), every=60))
        await sleep(90)
        seen = [context.get("polls")]
        await wait
        await sleep(HOUR)
        return [*seen, context["polls"]]

    with Simulator([flow]) as sim:
        assert sim.start(flow()).result() == [None, 3]
