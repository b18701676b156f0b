"""Mending runs through the forms, with a real worker, on both stores."""

import pytest

from perdure import Client, Worker, step, workflow
from perdure.dashboard import _actions
from tests.dashboard import world
from tests.dashboard.world import order, outside, reaches
from tests.support.waiting import eventually


def actions(run):
    return [(entry.name, entry.details.get("by")) for entry in run.history() if entry.kind == "action"]


def test_retry_repeats_nothing_and_a_stale_retry_gets_a_message(client, visitor):
    run = reaches(order(client, "a", "carrier"), "stalled")
    page, outside.carrier_down = visitor.open(run), False
    assert "queued again" in visitor.submit(page, "retry").notice
    assert (run.result(30).id, outside.charges, actions(run)) == ("pay_a", ["a"], [("action:retry", "ada")])
    assert (visitor.open(run).notice, "Retry by ada" in visitor.open(run).text("actions")) == ("", True)
    again = visitor.submit(page, "retry")
    assert (again.status, "is completed, so it takes no retry" in again.notice) == (409, True)
    client.prune(0)
    assert visitor.submit(page, "retry").status == 404


def test_doubt_leads_to_the_resolve_form_and_a_value_that_does_not_fit_comes_back(client, visitor):
    run = reaches(order(client, "a", "doubt"), "stalled")
    page = visitor.open(run)
    assert page.offers("resolve") and not page.offers("retry")
    visitor.submit(page, "resolve", outcome="done", value='{"id": "pay_9"}')
    eventually(lambda: run.status().state == "stalled" and "cents" in run.status().detail)
    page = visitor.get("/unknown")
    assert "cents" in run.history()[1].details["problem"]
    assert " ".join(run.history()[1].details["problem"].split()) in page.text()
    after = visitor.submit(page, "resolve", outcome="done", value='\ufeff{"id": "pay_9",\r\n "cents": 1}\r\n')
    assert (after.url.path, run.result(30).id, outside.charges) == ("/unknown", "pay_9", ["a"])
    assert "Resolve charge as done by ada" in visitor.open(run).text("actions")


def test_an_unclear_resolution_is_refused_and_its_text_is_kept(client, visitor):
    run = reaches(order(client, "a", "doubt"), "stalled")
    for outcome, message in [("done", "not JSON"), ("not_done", "has no result"), ("", "Choose whether")]:
        page = visitor.submit(visitor.open(run), "resolve", outcome=outcome, value="</textarea>pay_9")
        assert (page.status, message in page.notice) == (400, True)
        assert "&lt;/textarea&gt;pay_9</textarea>" in page.markup
    assert actions(run) == []


def test_a_finding_about_one_attempt_is_not_applied_to_the_next(client, visitor):
    run = reaches(order(client, "a", "doubt"), "stalled")
    page = visitor.open(run)
    visitor.submit(page, "resolve", outcome="not_done")
    eventually(lambda: len(outside.charges) == 2 and run.status().state == "stalled")
    stale = visitor.submit(page, "resolve", outcome="not_done")
    assert (stale.status, "attempted again since" in stale.notice, len(actions(run))) == (409, True, 1)


@pytest.mark.parametrize("typed", ["12345", '"12345"'])
def test_a_result_that_is_text_needs_no_quotes(url, visitor, typed):
    @step.at_most_once
    def post_letter() -> str:
        raise ConnectionError

    @workflow
    async def letter() -> str:
        return await post_letter()

    with Client(url) as client:
        with Worker([letter], url=url):
            run = reaches(client.start(letter()), "stalled")
        assert visitor.submit(visitor.open(run), "resolve", outcome="done").status == 400
        page = visitor.submit(visitor.open(run), "resolve", outcome="done", value=typed)
        assert "pending" in page.text("actions") and not page.offers("resolve")
        with Worker([letter], url=url):
            assert run.result(30) == "12345"


def test_an_event_is_sent_and_a_repeated_key_is_dropped(client, visitor):
    run = reaches(client.start(world.refund("a")), "waiting")
    page = visitor.open(run)
    assert 'value="approval"' in page.markup
    assert "not JSON" in visitor.submit(page, "send", name="approval", value="yes").notice
    visitor.submit(page, "send", name="approval", value='"perhaps"', key="k")
    assert "was dropped" in visitor.submit(page, "send", name="approval", value="true", key="k").notice
    eventually(lambda: "rejected" in visitor.open(run).text("actions"))
    visitor.submit(page, "send", name=" approval ", value="true")
    assert run.result(30) is True
    assert visitor.open(run).text("actions").count("Event approval by ada") == 2
    assert visitor.submit(page, "send", name="approval").status == 409


def test_a_condition_is_checked_now_and_its_run_cancelled(client, visitor):
    run = reaches(client.start(world.onboard("a")), "waiting")
    page = visitor.submit(visitor.open(run), "wake")
    eventually(lambda: run.history()[0].details["polls"] == 2)
    visitor.submit(page, "cancel")
    assert actions(reaches(run, "cancelled")) == [("action:wake", "ada"), ("action:cancel", "ada")]
    assert visitor.open(run).forms == {}


def test_unlock_needs_the_confirmation_and_is_about_one_claim(client, visitor):
    run = reaches(client.start(world.export()), "running")
    page = visitor.open(run)
    assert "The old worker may still be executing" in page.text("unlock")
    assert (visitor.submit(page, "unlock").status, actions(run)) == (400, [])
    visitor.submit(page, "unlock", confirm="yes")
    assert visitor.submit(page, "unlock", confirm="yes").status == 409
    assert actions(run) == [("action:unlock", "ada")]


def test_changed_code_is_accepted_on_request(url, visitor):
    def version(cents):
        @workflow(name="priced")
        async def priced() -> None:
            await world.reserve(world.Order(id="a", cents=cents))
            await world.receive("go")

        return priced

    old, new = version(1), version(2)
    with Client(url) as client:
        with Worker([old], url=url):
            run = reaches(client.start(old()), "waiting")
        with Worker([new], url=url):
            run.send("go")
            page = visitor.open(reaches(run, "stalled"))
            assert "code differs from history" in page.text("banner")
            assert "Retry accepting changes by ada" in visitor.submit(page, "retry").text("actions")
            assert run.result(30) is None


def test_bulk_retry_keeps_to_the_filter_and_counts_what_it_did(client, visitor):
    runs = [reaches(order(client, key, "carrier"), "stalled") for key in "abc"]
    doubtful, failed = reaches(order(client, "d", "doubt"), "stalled"), reaches(order(client, "e", "fraud"), "failed")
    other = reaches(client.start(world.invoice(3)), "stalled")
    outside.carrier_down = False
    page = visitor.submit(visitor.get("/runs", state="stalled", workflow="checkout", limit=2), "runs/retry")
    assert page.notice == "3 retried, 1 refused. 1 unknown outcome must be resolved instead."
    assert [run.result(30).id for run in runs] == ["pay_a", "pay_b", "pay_c"]
    assert actions(doubtful) == actions(failed) == actions(other) == []


def test_bulk_retry_goes_on_past_runs_that_are_refused(client, visitor, monkeypatch):
    monkeypatch.setattr(_actions, "BULK", 2)

    run = reaches(order(client, "a", "carrier"), "stalled")
    for key in "bc":
        reaches(order(client, key, "doubt"), "stalled")
    page = visitor.submit(visitor.get("/runs"), "runs/retry")
    assert page.notice.startswith("0 retried, 2 refused. More runs match")
    assert visitor.submit(page, "runs/retry").notice == "1 retried, 0 refused."
    assert actions(run) == [("action:retry", "ada")]


def test_bulk_retry_says_why_the_engine_refused(url, visitor):
    @workflow
    async def parent() -> None:
        await world.checkout(world.Order(id="a", trouble="fraud"))

    with Worker([parent, world.checkout], url=url), Client(url) as client:
        reaches(client.start(parent()), "failed")
    notice = visitor.submit(visitor.get("/runs", workflow="checkout"), "runs/retry").notice
    assert notice.startswith("0 retried, 1 refused.") and "has been told that it failed" in notice
