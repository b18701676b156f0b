"""A deploy may add and remove idempotent steps between anchors. It may not touch an anchor."""

import asyncio

import pytest

from tests.replay.bodies import DAY, STEPS, Deploys


async def slowly(argument):
    await asyncio.sleep(DAY.total_seconds())


def finished(old, *versions):
    with Deploys(f"{old} ?go") as sim:
        sim.until(1)
        for new in versions:
            sim.change(f"{new} ?go")
        sim.run.send("go")
        return sim.run.result(), sim.ran


def test_a_new_call_takes_a_new_number_and_a_matched_one_keeps_its_own():
    result, ran = finished("look=a charge look=b", "look=new look=a charge look=b")
    assert (result, ran) == ("look#3(new) look(a) charge() look#2(b)", ["look", "charge", "look#2", "look#3"])


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("look charge look", "charge look", "charge() look#2()"),
        ("look charge", "charge look", "charge() look#2()"),
        ("charge look", "look charge look", "look#2() charge() look()"),
        ("look=a look=b charge", "look=b charge", "look#2(b) charge()"),
        ("look 0 look", "0 look", "look#2()"),
        ("audit look+remind", "look+remind", "look()+remind()"),
        ("look+remind", "remind+audit+look", "remind()+audit()+look()"),
        ("charge", "look+audit charge", "look()+audit() charge()"),
        ("look+remind", "audit+remind", "audit()+remind()"),
        ("charge 0.001 look", "look+audit charge 0.001 look", "look#2()+audit() charge() look()"),
        ("look remind", "look+remind", "look()+remind()"),
        ("charge=1+charge=2", "charge=2+charge=1", "charge#2(2)+charge(1)"),
    ],
)
def test_each_call_gets_its_own_result_and_keeps_it_on_later_passes(old, new, result):
    assert finished(old, new, new)[0] == result


def test_a_step_that_was_passed_over_is_still_there_after_a_rollback():
    assert finished("look charge", "charge", "look charge") == ("look() charge()", ["look", "charge"])


@pytest.mark.parametrize("old", ["charge", "charge+0"])
def test_a_step_that_comes_and_goes_is_run_once(old):
    new = f"audit {old}"
    assert finished(old, new, old, new, old, new) == ("audit() charge()", ["charge", "audit"])


def test_a_step_from_a_pass_that_did_not_fit_binds_no_later_code():
    with Deploys("charge ?go") as sim:
        assert sim.change("audit=1 bill ?go").state == "diverged"
        sim.change("audit=2 charge ?go")
        sim.run.send("go")
        assert sim.run.result() == "audit#2(2) charge()"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("look=1 charge ?go", "look=2 charge ?go", "look was called with .*1.* and is now called with .*2"),
        ("look=1+audit charge ?go", "look=2+audit charge ?go", "look was called with"),
        ("look audit charge ?go", "audit look charge ?go", "look is now called after"),
        ("charge mail ?go", "mail charge ?go", "goes on with charge, but the code now waits for mail"),
        ("charge mail ?go", "charge ?go", "goes on with mail"),
        ("charge ?go", "charge mail ?go", "goes on with receive:go"),
        ("charge ?go", "charge ?other", "goes on with receive:go"),
        ("charge ?go", "charge", "goes on with receive:go, but the code now ends"),
        ("charge ?go", "charge poll", "goes on with receive:go"),
        ("patched=sms mail ?go", "?go", "goes on with mail"),
        ("0 look charge ?go", "5 patched=new bill ?go", "goes on with charge"),
    ],
)
def test_a_pass_that_does_not_fit_runs_nothing_and_leaves_the_history_untouched(old, new, said):
    with Deploys(old) as sim:
        before = sim.entries, sim.ran
        sim.change(new)
        with pytest.raises(Exception, match=said):
            sim.run.result()
        assert (sim.state, sim.entries, sim.ran) == ("diverged", *before)


def test_a_new_loop_that_waits_for_time_to_pass_stalls_where_its_timers_would_count_as_elapsed():
    with Deploys("charge ?go") as sim:
        assert sim.change(f"{'audit 1 ' * 500} charge ?go").state == "diverged"
        assert len(sim.ran) < 110


def test_a_marker_that_is_passed_over_keeps_its_answer():
    assert finished("patched=x charge", "charge", "patched=x patched=y charge")[0] == "True False charge()"


def test_a_new_step_in_front_of_an_open_poll_keeps_it_waiting():
    with Deploys("poll charge") as sim:
        sim.change("audit poll charge", on=2.5).ready = True
        assert sim.until(10).ledger == [("audit", 2.5), ("charge", 2.5 + 1)]


def test_a_poll_that_comes_back_after_a_rollback_can_be_cancelled():
    with Deploys("charge [ poll ]") as sim:
        sim.change("charge [ 30 ]", on=1).change("charge [ poll ]", on=2).run.cancel()
        assert sim.until(3).state == "cancelled"


def test_steps_that_replace_the_open_step_are_beyond_the_frontier_and_can_be_cancelled():
    with Deploys("charge [ poll ]") as sim:
        sim.fake(STEPS["look"], slowly)
        sim.change("charge [ look audit ]", on=1).run.cancel()
        assert (sim.until(30).state, sim.ran) == ("cancelled", ["charge", "refund"])


def test_a_poll_that_replaces_the_open_wait_is_the_frontier_and_can_be_cancelled():
    with Deploys("charge [ 30 ]") as sim:
        sim.change("charge [ poll ]", on=1).run.cancel()
        assert (sim.until(3).state, sim.days("refund")) == ("cancelled", [2])


@pytest.mark.parametrize(
    ("old", "new", "ran"),
    [
        ("charge mail", "mail charge", "charge mail"),
        ("charge=1 charge=2", "charge=2 charge=3", "charge charge#2"),
        ("charge 0 look", "bill 0 look", "charge look bill"),
        ("charge mail 0", "mail 0", "charge mail"),
        ("look=1 charge", "look=2 charge", "look charge"),
        ("charge", "mail charge", "charge mail"),
    ],
)
def test_with_consent_stored_outcomes_are_used_by_name_and_later_passes_need_none(old, new, ran):
    with Deploys(f"{old} ?go") as sim:
        assert sim.change(f"{new} ?go").state == "diverged"
        sim.run.retry(accept_changes=True)
        sim.run_until_idle()
        sim.change(f"{new} ?go").run.send("go")
        sim.run.result()
        assert sim.ran == ran.split()


def test_a_write_that_was_moved_beyond_the_frontier_with_consent_is_not_made_again():
    with Deploys("charge ?go") as sim:
        sim.change("?go charge").run.retry(accept_changes=True)
        sim.run_until_idle()
        sim.change("?go charge 1").run.send("go")
        assert (sim.run.result(), sim.ran) == ("charge()", ["charge"])


@pytest.mark.parametrize("new", ["look+charge", "look+charge audit", "audit+charge mail"])
def test_a_write_beside_a_new_step_does_not_overtake_an_earlier_write(new):
    with Deploys("mail 0.001 look+charge ?go") as sim:
        sim.until(1)
        assert sim.change(f"{new} ?go").state == "diverged"
        ran = list(sim.ran)
        assert sim.change(f"{new} ?go").state == "diverged"
        assert sim.ran == ran


@pytest.mark.parametrize("added", ["audit", "audit+remind", "audit 0.001 remind"])
def test_a_step_that_is_added_between_calls_that_were_made_together_is_run_once(added):
    new = f"look+charge {added} mail"
    result, ran = finished("mail+charge", new, new)
    assert (result, ran) == finished("mail+charge", new)
    assert [name for name in ran if name.startswith("audit")] == ["audit"]
