import asyncio
from collections import Counter

import pytest

from perdure import (
    GroupCounts,
    Page,
    RunCancelled,
    RunFailed,
    RunStalled,
    now,
    sleep,
    spawn_each,
    step,
    workflow,
)
from perdure.testing import Simulator
from tests.children.flows import broken, child, child_states, children
from tests.waits.helpers import DAY, HOUR, attempts, elapsed, entries, note, notes, times


@step.idempotent
async def pages(count: int, takes: float = 0, cursor: int = 0) -> Page[int]:
    await asyncio.sleep(takes)
    end = min(cursor + 3, count)
    return Page([child(n, HOUR) for n in range(cursor, end)], end if end < count else None)


SOURCES = {"iterable": lambda count: (child(n, HOUR) for n in range(count)), "pages": pages}
either_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


def fanning(source, **options):
    @workflow
    async def flow() -> list[int | None]:
        group = await spawn_each(source(), **options)
        return [each.value async for each in group.results(page_size=4)]

    return flow


@either_source
@pytest.mark.parametrize("count", [0, 1, 8, 10])
def test_results_come_in_pages_in_the_order_of_the_source(source, count):
    flow = fanning(lambda: source(count))
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        assert run.result() == list(range(count))
        assert len(entries(run, "page")) == -(-count // 4)


def test_the_last_child_wakes_the_parent_once_and_the_counts_tell_the_endings_apart():
    @workflow
    async def flow() -> tuple[GroupCounts, list[str]]:
        group = await spawn_each(child(n, HOUR * (n + 1), "fail" if n == 1 else "return") for n in range(5))
        return await group.wait(), [f"{each.state} {each.value} {each.error}" async for each in group.results()]

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        children(sim.client)[4].cancel()
        counts, results = run.result()
        assert counts == GroupCounts(completed=3, failed=1, cancelled=1)
        assert results[:2] + results[4:] == ["completed 0 None", "failed None child 1 gives up", "cancelled None None"]
        released = [
            (elapsed(each.at), each.detail) for each in sim.trace if (each.run_id, each.kind) == (run.id, "released")
        ]
        assert released == [(0, "waiting"), (4 * HOUR, "completed")]


@either_source
def test_a_limit_bounds_the_children_under_way_across_a_crash(source):
    flow = fanning(lambda: source(7), limit=3)
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.advance(HOUR + 1)
        sim.crash()
        assert run.result() == list(range(7))
        assert Counter(times(sim, "read")) == {0: 3, HOUR: 3, 2 * HOUR: 1}


def test_a_stalled_child_keeps_the_parent_waiting_but_not_its_siblings():
    flow = fanning(lambda: [child(0, ending="stall"), child(1)], limit=1)
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        assert child_states(sim) == ["stalled", "completed"]
        stalled = children(sim.client)[0]
        assert run.status().stalled_children == (stalled.id,)
        sim.fake(broken, lambda: None)
        stalled.retry()
        assert run.result() == [0, 1]


def test_paging_resumes_at_its_cursor_after_a_crash():
    flow = fanning(lambda: pages(9, takes=10))
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.advance(15)
        sim.crash()
        assert run.result() == list(range(9))
        assert [each.detail.get("cursor", 0) for each in attempts(sim, "pages")] == [0, 3, 3, 6]


def test_a_page_that_fails_stalls_the_run_and_a_retry_goes_on_from_there():
    async def failing(count, takes, cursor):
        if cursor == 3:
            raise ConnectionError
        return await pages.fn(count, takes, cursor)

    flow = fanning(lambda: pages(9))
    with Simulator([flow, child]) as sim:
        sim.fake(pages, failing)
        run = sim.start(flow())
        with pytest.raises(RunStalled, match="step_failed"):
            run.result()
        sim.fake(pages, pages.fn)
        run.retry()
        assert (run.result(), len(children(sim.client))) == (list(range(9)), 9)


@pytest.mark.parametrize("changed", [[0, 2, 1], [0, 1], [0, 1, 2, 3], [0, 1, 9]])
def test_a_source_that_differs_on_resume_stalls_and_spawns_nothing(changed):
    values = [0, 1, 2]
    flow = fanning(lambda: (child(n, HOUR) for n in values))
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        values[:] = changed
        with pytest.raises(RunStalled, match="diverged"):
            run.result()
        values[:] = 0, 1, 2
        run.retry()
        assert (run.result(), len(children(sim.client))) == ([0, 1, 2], 3)


@either_source
@pytest.mark.parametrize("force", [False, True])
def test_a_cancel_reaches_every_child_and_those_that_were_held_back_never_begin(source, force):
    flow = fanning(lambda: source(5), limit=2)
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        run.cancel(force=force)
        sim.advance(DAY)
        assert (child_states(sim), len(attempts(sim, "read"))) == (["cancelled"] * 5, 2)
        assert (run.status().state, elapsed(run.status().finished_at)) == ("cancelled", 0 if force else 5)


def test_a_cancel_spares_a_detached_group():
    flow = fanning(lambda: pages(3), limit=1, detach=True)
    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.run_until_idle()
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result(timeout=0)
        sim.advance(DAY)
        assert child_states(sim) == ["completed"] * 3


def test_a_timeout_around_a_wait_delivers_the_counts_of_what_was_done():
    @workflow
    async def flow() -> GroupCounts:
        group = await spawn_each(child(n, n * HOUR) for n in range(3))
        counts = await asyncio.wait_for(group.wait(), HOUR + 1)
        await sleep(DAY)
        return counts

    with Simulator([flow, child]) as sim:
        assert sim.start(flow()).result() == GroupCounts(completed=2, failed=0, cancelled=1)


def test_a_cancel_during_the_spawning_is_seen_only_after_the_children_so_far_have_ended():
    @workflow
    async def flow() -> None:
        try:
            await (await spawn_each(pages(9, takes=10))).wait()
        finally:
            note(elapsed(now()))

    with Simulator([flow, child]) as sim:
        run = sim.start(flow())
        sim.advance(15)
        run.cancel()
        sim.advance(DAY)
        assert (run.status().state, child_states(sim)) == ("cancelled", ["cancelled"] * 3)
        assert notes(run) == [max(times(sim, "undo"))]


@pytest.mark.parametrize(
    ("source", "options", "named"),
    [
        (lambda: child(1), {}, "iterable"),
        (lambda: [child], {}, r"child\("),
        (lambda: [broken()], {}, "workflow"),
        (lambda: broken(), {}, "cursor"),
        (list, {"limit": 0}, "limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_bad_source_or_limit_is_refused_and_spawns_nothing(source, options, named):
    flow = fanning(source, **options)
    with Simulator([flow, child]) as sim:
        with pytest.raises((RunFailed, RunStalled), match=named):
            sim.start(flow()).result(timeout=0)
        assert children(sim.client) == []
