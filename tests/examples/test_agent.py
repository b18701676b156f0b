import pytest

from examples.agent import MOST_TURNS, Action, support, think
from perdure import RunFailed
from perdure.testing import Simulator
from tests.waits.helpers import DAY, attempted, attempts


@pytest.fixture
def sim():
    with Simulator([support]) as simulator:
        yield simulator


def test_a_refund_waits_for_approval_and_a_restart_asks_nobody_twice(sim):
    run = sim.start(support("broken"))
    sim.advance(2 * DAY)
    sim.crash()
    assert attempts(sim, "refund") == []
    run.send(run.status().context["awaiting"], True)
    assert "was refunded" in run.result()
    assert attempted(sim) == ["think", "look_up", "think#2", "ask_reviewer", "refund", "think#3"]
    assert run.status().context == {}


@pytest.mark.parametrize("answers", [[False], [], ["perhaps"]], ids=["refused", "silence", "unclear"])
def test_without_a_yes_nothing_is_refunded(sim, answers):
    run = sim.start(support("broken"))
    sim.run_until_idle()
    for answer in answers:
        run.send(run.status().context["awaiting"], answer)
    assert "not approved" in run.result()
    assert attempts(sim, "refund") == []


def test_a_late_yes_approves_no_later_request_and_the_turns_are_bounded(sim):
    sim.fake(think, lambda transcript: Action("refund", "everything"))
    run = sim.start(support("broken"))
    sim.advance(4 * DAY)
    run.send("approval-1", True)
    with pytest.raises(RunFailed, match="turns"):
        run.result()
    assert (len(attempts(sim, "think")), attempts(sim, "refund")) == (MOST_TURNS, [])
