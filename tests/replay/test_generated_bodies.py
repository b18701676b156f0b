"""Whatever a body is made of, and wherever it is interrupted, each replay repeats the pass before it."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from perdure.testing import Simulator
from tests.replay.programs import World


def disturb(sim, run, world, rng):
    """Work until the body is at its end, with crashes, parkings, events and at most one cancellation on the way."""
    cancel_at = rng.randrange(60)
    for turn in range(500):
        sim.advance(rng.choice([0, 0.5, 1, 2]))
        for stalled in sim.client.list(state="stalled"):
            assert stalled.status().reason == "crash_loop", stalled.status()
            stalled.retry()
        if any(what == "end" for _, what, *_ in world.passes[-1].seen) and run.status().state == "waiting":
            return
        chance = rng.random()
        if turn == cancel_at:
            run.cancel()
        elif chance < 0.15:
            sim.crash()
        elif chance < 0.3:
            sim.skip(rng.choice([0, 3]))
        elif chance < 0.5:
            run.send("event", turn)
    raise AssertionError(f"The body never reached its end: {run.status()}")


@pytest.mark.parametrize("seed", range(100))
def test_every_replay_makes_the_same_calls_and_gets_the_same_values(seed):
    world = World(seed)
    with Simulator(world.workflows, seed=seed) as sim:
        run = sim.start(world.workflows[0]())
        disturb(sim, run, world, random.Random(seed))
        sim.crash()
        run.send("finish")
        assert run.result(timeout=3600) is None
        history, trace = run.history(), [each for each in sim.trace if each.run_id == run.id]

    assert len(world.passes) > 1
    for earlier, later in pairwise(world.passes):
        assert later.seen[: len(earlier.seen)] == earlier.seen

    delivered = Counter()
    for event in trace:
        assert not delivered[event.name] or event.kind not in ("attempt", "delivered"), event
        delivered[event.name] += event.kind == "delivered"
    for call in history:
        if call.details.get("contract") in ("keyed", "at_most_once"):
            assert world.effects[run.id, call.name] == ([call.result] if call.state == "completed" else []), call
