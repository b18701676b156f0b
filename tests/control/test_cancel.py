"""`run.cancel()`, with and without force, and `run.unlock()`."""

import asyncio
from contextlib import suppress

import pytest

from perdure import (
    Done,
    InvalidState,
    NotDone,
    RetryPolicy,
    RunCancelled,
    RunFinished,
    RunStalled,
    current,
    receive,
    repeat,
    sleep,
    step,
    wait_until,
    workflow,
)
from perdure.testing import Simulator
from tests.waits.helpers import DAY, HOUR, attempted, attempts, elapsed, note, notes, read, states, times, undo, write


@step.idempotent(retry=RetryPolicy(max_attempts=2, base=HOUR, cap=HOUR, jitter=False))
async def broken() -> None:
    raise LookupError


WAITS = {
    "sleep": lambda: sleep(DAY),
    "asyncio.sleep": lambda: asyncio.sleep(DAY),
    "receive": lambda: receive("never"),
    "wait_until": lambda: wait_until(read(0), every=HOUR),
    "repeat": lambda: repeat(write(), every=HOUR),
    "backoff": broken,
    "idempotent_step": lambda: read(takes=DAY),
    "gather": lambda: asyncio.gather(sleep(DAY), receive("never")),
}


def guarded(work):
    @workflow
    async def flow() -> None:
        try:
            note(await work())
            await sleep(DAY)
        except asyncio.CancelledError:
            note("cancelled")
            await sleep(HOUR)
            await undo()
            raise

    return flow


def begun(sim, call):
    run = sim.start(call)
    sim.advance(1)
    return run


def ends_cancelled(run):
    with pytest.raises(RunCancelled):
        run.result()


@pytest.mark.parametrize("wait", WAITS)
def test_a_cancel_interrupts_a_wait_at_once_and_the_body_may_clean_up(wait):
    flow = guarded(WAITS[wait])
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        before = attempted(sim)
        run.cancel()
        ends_cancelled(run)
        assert attempted(sim) == [*before, "undo"]
        assert times(sim, "undo") == [1 + HOUR]
        assert set(states(run).values()) <= {"completed", "cancelled"}
        assert run.status().wake_at is None


async def in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(noted_write())
        group.create_task(sleep(DAY))


async def noted_write():
    note(await write(7, takes=10))


@pytest.mark.parametrize(
    "work",
    [
        noted_write,
        in_a_task_group,
        lambda: asyncio.create_task(noted_write()),
        lambda: asyncio.gather(noted_write(), noted_write()),
        lambda: asyncio.gather(noted_write(), sleep(DAY)),
        lambda: asyncio.gather(in_a_task_group(), sleep(DAY)),
    ],
    ids=["direct", "group", "task", "gather", "mixed_gather", "group_in_gather"],
)
def test_a_cancel_delivers_the_write_in_flight_before_the_body_sees_it(work):
    flow = guarded(work)
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        ends_cancelled(run)
        assert notes(run)[0] == 7
        assert notes(run)[-1] == "cancelled"
        assert times(sim, "undo") == [10 + HOUR]


@pytest.mark.parametrize("limit", [0.5, 5, DAY])
def test_a_cancel_does_not_drop_the_result_of_a_write_inside_wait_for(limit):
    flow = guarded(lambda: asyncio.wait_for(write(7, takes=10), limit))
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        ends_cancelled(run)
        assert notes(run) == [7, "cancelled"]


def test_a_run_whose_last_call_was_the_write_in_flight_completes_with_its_result():
    @workflow
    async def flow() -> int:
        return await write(7, takes=10)

    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        assert run.result() == 7


def test_a_cancel_waits_for_the_tick_in_flight():
    flow = guarded(lambda: repeat(write(takes=10), every=60))
    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(65)
        run.cancel()
        ends_cancelled(run)
        assert (times(sim, "write"), times(sim, "undo")) == ([60], [70 + HOUR])
        assert states(run)["write@1"] == "completed"


def test_a_step_in_flight_can_see_that_it_was_asked_to_stop():
    @step.at_most_once
    async def export() -> int:
        rows = 0
        while not current().stop_requested:
            await asyncio.sleep(2)
            rows += 1
        return rows

    flow = guarded(export)
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        ends_cancelled(run)
        assert notes(run) == [1, "cancelled"]


def test_a_run_that_never_began_is_cancelled_with_no_worker():
    flow = guarded(write)
    with Simulator([]) as sim:
        run = sim.start(flow(), delay=HOUR)
        run.cancel()
        assert run.status().state == "cancelled"
        sim.deploy([flow])
        sim.advance(DAY)
        assert attempted(sim) == []


def test_a_second_cancel_does_not_interrupt_the_clean_up():
    flow = guarded(WAITS["sleep"])
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        for _ in range(3):
            run.cancel()
            sim.advance(60)
            sim.crash()
        ends_cancelled(run)
        assert attempted(sim) == ["undo"]


def test_a_clean_up_that_fails_stalls_the_run_and_can_be_retried():
    @workflow
    async def flow() -> None:
        try:
            await sleep(DAY)
        finally:
            await broken()

    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        with pytest.raises(RunStalled, match="step_failed"):
            run.result()
        sim.fake(broken, lambda: None)
        run.retry()
        ends_cancelled(run)
        assert states(run)["broken"] == "completed"


def test_a_body_may_catch_the_cancel_and_return():
    @workflow
    async def flow() -> int:
        with suppress(asyncio.CancelledError):
            await sleep(DAY)
        return await read(5)

    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        assert run.result() == 5


def test_a_run_that_is_stalled_on_a_failed_step_cleans_up_without_another_attempt():
    flow = guarded(broken)
    with Simulator([flow]) as sim:
        run = sim.start(flow())
        with pytest.raises(RunStalled):
            run.result()
        run.cancel()
        ends_cancelled(run)
        assert attempted(sim) == ["broken", "broken", "undo"]


@pytest.mark.parametrize(("answer", "seen"), [(Done(7), [7, "cancelled"]), (NotDone(), ["cancelled"])])
def test_a_run_with_an_unknown_outcome_stays_stalled_after_a_cancel_until_it_is_resolved(answer, seen):
    flow = guarded(lambda: write(7, takes=10))
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        sim.crash()
        sim.run_until_idle()
        run.cancel()
        sim.advance(DAY)
        assert (run.status().state, run.status().reason, notes(run)) == ("stalled", "outcome_unknown", [])
        run.resolve("write", answer)
        ends_cancelled(run)
        assert notes(run) == seen
        assert attempted(sim) == ["write", "undo"]


def test_a_run_that_waits_to_run_its_body_again_is_cancelled_at_once():
    @workflow(retry=RetryPolicy(base=HOUR, cap=HOUR))
    async def flow() -> None:
        await read()
        raise LookupError

    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel()
        ends_cancelled(run)
        assert elapsed(sim.now) == 1


def test_a_diverged_run_can_be_cancelled_only_by_force():
    old, new = guarded(lambda: write(1)), guarded(lambda: write(2))
    with Simulator([old]) as sim:
        run = begun(sim, old())
        sim.deploy([new])
        with pytest.raises(RunStalled, match="diverged"):
            run.result()
        with pytest.raises(InvalidState, match="force"):
            run.cancel()
        run.cancel(force=True)
        ends_cancelled(run)


def test_force_ends_the_run_at_once_records_the_doubt_and_skips_the_body():
    flow = guarded(lambda: write(7, takes=10))
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel(force=True)
        assert (run.status().state, states(run)["write"]) == ("cancelled", "unknown")
        assert "write" in run.status().detail
        sim.advance(DAY)
        assert (run.status().state, attempted(sim)) == ("cancelled", ["write"])
        assert [entry.result for entry in run.history() if entry.name == "late:write"] == [7]


def test_force_records_the_doubt_of_a_tick_in_flight():
    flow = guarded(lambda: repeat(write(takes=10), every=60))
    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(65)
        run.cancel(force=True)
        sim.advance(HOUR)
        assert (states(run)["write@1"], attempted(sim)) == ("unknown", ["write@1"])


@pytest.mark.parametrize("wait", WAITS)
def test_force_leaves_no_wait_open_and_no_doubt_where_nothing_was_written(wait):
    flow = guarded(WAITS[wait])
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.cancel(force=True)
        sim.advance(2 * DAY)
        assert set(states(run).values()) <= {"completed", "cancelled"}
        assert (run.status().state, attempts(sim, "undo")) == ("cancelled", [])


@pytest.mark.parametrize("action", ["cancel", "wake", "retry", "unlock"])
def test_a_finished_run_refuses_actions_and_stays_as_it_is(action):
    flow = guarded(read)
    with Simulator([flow]) as sim:
        run = sim.start(flow())
        run.result()
        before = run.status(), run.history()
        with pytest.raises(RunFinished, match="completed"):
            getattr(run, action)()
        assert (run.status(), run.history()) == before


def test_unlock_has_an_idempotent_step_run_again_now_and_fences_the_first_attempt():
    @step.idempotent
    async def hangs_once() -> int:
        await asyncio.sleep(HOUR if current().attempt == 1 else 0)
        return current().attempt

    flow = guarded(hangs_once)
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.unlock()
        run.result()
        assert (notes(run), times(sim, "hangs_once")) == ([2], [0, 1])


def test_unlock_never_repeats_a_write_and_its_late_result_counts():
    flow = guarded(lambda: write(7, takes=10))
    with Simulator([flow]) as sim:
        run = begun(sim, flow())
        run.unlock()
        sim.advance(60)
        run.result()
        assert (notes(run), attempted(sim)) == ([7], ["write"])


def test_unlock_refuses_a_run_that_no_worker_holds():
    flow = guarded(read)
    with Simulator([flow]) as sim, pytest.raises(InvalidState, match="waiting"):
        begun(sim, flow()).unlock()
