import pytest

from examples.billing import Gateway, subscription
from perdure.testing import Simulator
from tests.waits.helpers import DAY, times


@pytest.fixture
def gateway():
    return Gateway()


@pytest.fixture
def sim(gateway):
    with Simulator([subscription], resources=[gateway]) as simulator:
        yield simulator


def days(sim, step):
    return [seconds / DAY for seconds in times(sim, step)]


def test_a_year_is_charged_once_a_period_across_crashes_with_a_short_history(sim, gateway):
    run = sim.start(subscription("ann"))
    for _ in range(12):
        sim.advance(29 * DAY)
        sim.crash()
    assert days(sim, "charge") == list(range(0, 348, 30))
    assert len(gateway.charges) == 12
    assert len(run.history()) == 2


def test_a_card_that_keeps_failing_gets_three_reminders_and_ends_the_subscription(sim, gateway):
    gateway.card_works = False
    assert sim.start(subscription("ann")).result() == "unpaid"
    assert days(sim, "charge") == days(sim, "email") == [0, 3, 8, 15]


def test_a_new_card_is_tried_at_once_and_only_once_and_the_renewal_date_stays(sim, gateway):
    gateway.card_works = False
    run = sim.start(subscription("ann"))
    sim.advance(DAY)
    for _ in range(2):
        run.send("webhook", "card_updated", key="evt_1")
    sim.advance(DAY)
    assert run.status().context == {"standing": "past due"}
    gateway.card_works = True
    run.send("webhook", "card_updated", key="evt_2")
    sim.advance(DAY)
    run.send("webhook", "card_updated", key="evt_3")
    sim.advance(30 * DAY)
    assert (days(sim, "charge"), run.status().context) == ([0, 1, 2, 30], {"standing": "paid"})


@pytest.mark.parametrize("card_works", [True, False])
def test_a_customer_who_left_during_an_outage_is_not_charged_again(sim, gateway, card_works):
    gateway.card_works = card_works
    run = sim.start(subscription("ann"))
    sim.advance(DAY)
    sim.skip(DAY)
    run.send("webhook", "unsubscribed")
    sim.skip(60 * DAY)
    assert (run.result(), days(sim, "charge")) == ("unsubscribed", [0])
