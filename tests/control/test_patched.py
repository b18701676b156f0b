import asyncio

import pytest

from perdure import RunStalled, continue_as_new, patched, receive, sleep, workflow
from perdure.testing import Simulator
from tests.waits.helpers import HOUR, attempted, read, undo, write


@workflow(name="flow")
async def before() -> list[bool]:
    await receive("one")
    await write()
    await receive("two")
    await sleep(HOUR)
    return []


@workflow(name="flow")
async def after() -> list[bool]:
    await receive("one")
    taken = patched("undo instead")
    await (undo() if taken else write())
    await receive("two")
    await sleep(HOUR)
    return [taken, patched("undo instead")]


def deployed(sim, events_before, new, call=before):
    run = sim.start(call())
    for name in events_before:
        run.send(name)
    sim.run_until_idle()
    sim.deploy([new])
    return run


@pytest.mark.parametrize(
    ("sent", "taken", "calls"), [([], True, ["undo"]), (["one"], False, ["write"]), (["one", "two"], False, ["write"])]
)
def test_a_run_takes_the_new_branch_only_if_it_had_not_passed_the_line(sent, taken, calls):
    with Simulator([before]) as sim:
        run = deployed(sim, sent, after)
        for name in ("one", "two")[len(sent) :]:
            run.send(name)
            sim.run_until_idle()
        assert (run.result(), attempted(sim)) == ([taken, taken], calls)


@pytest.mark.parametrize("first", [True, False], ids=["first_line", "later_line"])
@pytest.mark.parametrize(
    "wait", [lambda: sleep(HOUR), lambda: read(takes=HOUR)], ids=["waiting_after_it", "in_a_step_after_it"]
)
def test_a_run_whose_call_after_the_line_is_still_open_has_passed_it(wait, first):
    def version(new):
        @workflow
        async def flow() -> bool:
            if not first:
                await read()
            if taken := new and patched("undo first"):
                await undo()
            await wait()
            return taken

        return flow

    with Simulator([version(False)]) as sim:
        run = sim.start(version(False)())
        sim.advance(1)
        sim.crash()
        sim.deploy([version(True)])
        assert run.result() is False
        assert sim.start(version(True)()).result() is True


def test_a_branch_that_has_not_reached_the_line_takes_the_patch_beside_one_that_is_ahead():
    def version(new):
        async def slow():
            await receive("go")
            return new and patched("change")

        @workflow
        async def flow() -> bool:
            return (await asyncio.gather(slow(), write(), sleep(HOUR)))[0]

        return flow

    with Simulator([version(False)]) as sim:
        run = deployed(sim, [], version(True), version(False))
        run.send("go")
        assert run.result() is True


def test_an_old_run_survives_a_rollback_and_a_patched_one_stalls_until_the_patch_returns():
    with Simulator([before]) as sim:
        old = deployed(sim, ["one"], after)
        old.wake()
        new = deployed(sim, ["one"], before)
        for run in (old, new):
            run.send("two")
        assert old.result() == []
        with pytest.raises(RunStalled, match="diverged"):
            new.result()
        sim.deploy([after])
        new.retry()
        assert (new.result(), attempted(sim)) == ([True, True], ["write", "undo"])


def test_the_patch_can_be_removed_once_only_patched_runs_are_left():
    @workflow(name="flow")
    async def tidied() -> list[bool]:
        await receive("one")
        await undo()
        await receive("two")
        return []

    with Simulator([after]) as sim:
        run = deployed(sim, ["one"], tidied)
        run.send("two")
        assert (run.result(), attempted(sim)) == ([], ["undo"])


def test_an_old_run_takes_the_patch_in_its_next_round():
    def version(new):
        @workflow
        async def flow(seen: tuple[bool, ...] = ()) -> tuple[bool, ...]:
            seen += (new and patched("change"),)
            await sleep(HOUR)
            return seen if len(seen) == 2 else await continue_as_new(flow(seen))

        return flow

    with Simulator([version(False)]) as sim:
        assert deployed(sim, [], version(True), version(False)).result() == (False, True)
