import asyncio

import pytest

from examples.travel import SoldOut, book, release, trip
from perdure import RunCancelled, RunFailed
from perdure.testing import Simulator, explore_crashes
from tests.waits.helpers import HOUR, attempts

TAKES = {"flight": 10, "hotel": 30, "car": 10}


@pytest.fixture
def held():
    return set()


def supply(sim, held):
    async def slow_supplier(part, city, idempotency_key):
        await asyncio.sleep(TAKES[part])
        if city == f"no {part}":
            raise SoldOut
        held.add(idempotency_key)
        return idempotency_key

    sim.fake(book, slow_supplier)
    sim.fake(release, lambda booking: held.discard(booking))


@pytest.fixture
def sim(held):
    with Simulator([trip]) as simulator:
        supply(simulator, held)
        yield simulator


@pytest.mark.parametrize(("city", "kept"), [("Lisbon", 3), ("no car", 0)])
def test_a_trip_is_booked_whole_or_not_at_all_wherever_the_worker_is_lost(city, kept):
    def scenario(sim):
        held = set()
        supply(sim, held)
        run = sim.start(trip(city))
        sim.advance(HOUR)
        assert (run.status().state, len(held)) == ("completed" if kept else "failed", kept)

    explore_crashes([trip], scenario)


@pytest.mark.parametrize(("part", "released"), [("flight", 0), ("hotel", 2), ("car", 2)])
def test_a_part_that_is_sold_out_releases_the_others_even_one_still_in_flight(sim, held, part, released):
    with pytest.raises(RunFailed, match="SoldOut"):
        sim.start(trip(f"no {part}")).result()
    assert (held, len(attempts(sim, "release")), attempts(sim, "send_itinerary")) == (set(), released, [])


@pytest.mark.parametrize(("cancel_at", "released"), [(5, 1), (15, 3), (25, 3)])
def test_a_cancel_at_any_moment_leaves_nothing_booked(sim, held, cancel_at, released):
    run = sim.start(trip("Lisbon"))
    sim.advance(cancel_at)
    run.cancel()
    with pytest.raises(RunCancelled):
        run.result()
    assert (held, len(attempts(sim, "release"))) == (set(), released)
