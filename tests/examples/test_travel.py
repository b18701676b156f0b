import asyncio

import pytest

from examples.travel import SoldOut, book, release, trip
from perdure import RunCancelled, RunFailed
from perdure.testing import Simulator
from tests.waits.helpers import attempts

TAKES = {"flight": 10, "hotel": 30, "car": 10}


@pytest.fixture
def held():
    return set()


@pytest.fixture
def sim(held):
    async def slow_supplier(part, city, idempotency_key):
        await asyncio.sleep(TAKES[part])
        if city == f"no {part}":
            raise SoldOut
        held.add(idempotency_key)
        return idempotency_key

    with Simulator([trip]) as simulator:
        simulator.fake(book, slow_supplier)
        simulator.fake(release, lambda booking: held.discard(booking))
        yield simulator


@pytest.mark.parametrize("crash_at", [5, 15, 25])
def test_a_trip_keeps_its_three_bookings_across_a_crash(sim, held, crash_at):
    run = sim.start(trip("Lisbon"))
    sim.advance(crash_at)
    sim.crash()
    assert sorted(run.result()) == sorted(held)
    assert (len(held), len(attempts(sim, "send_itinerary"))) == (3, 1)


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
