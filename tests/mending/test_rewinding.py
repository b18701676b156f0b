"""Going back repeats no write, and goes round none."""

import asyncio
from contextlib import suppress

import pytest

from perdure import (
    AsyncClient,
    Client,
    Done,
    Fail,
    InvalidState,
    NotDone,
    RunCancelled,
    RunFailed,
    RunStalled,
    UsageError,
    Worker,
    continue_as_new,
    now,
    receive,
    receive_request,
    repeat,
    send,
    sleep,
    spawn_each,
    step,
    workflow,
)
from perdure._replay import commands
from perdure._worker.calls import children
from perdure.testing import Simulator
from tests.mending import flows
from tests.mending.flows import drafts, made, writes
from tests.support.waiting import eventually

HOUR = 3600
WRITES = [("pay", "draft"), ("book", "order"), ("mail", "done")]


def ended(sim, call, **options):
    run = sim.start(call, **options)
    run.result()
    return run


def names(run, state):
    return [each.name for each in run.history() if each.state == state and each.kind == "step"]


def test_the_same_path_gets_the_stored_outcomes_of_its_writes(url):
    with Client(url) as client, Worker(flows.ALL, url=url):
        run = client.start(flows.agent())
        receipt = run.result(30).removeprefix("summary")
        drafts.extend(["draft", "better"])
        run.rewind("llm#2", by="ada")
        assert run.result(30) == f"better{receipt}"
        assert writes() == WRITES
        assert sorted(names(run, "completed")) == ["book", "llm", "llm#4", "llm#5", "mail", "pay"]
        undone = [
            (each.name, each.result, each.details["undone_by"]) for each in run.history() if each.state == "undone"
        ]
        assert undone == [("llm#2", "draft", "ada"), ("llm#3", "summary", "ada")]
        assert [item.value for item in run.stream()] == ["plan", "draft", "better"]


@pytest.mark.parametrize(
    ("answer", "instead"), [("other", "calls pay with a difference in what"), ("nothing", "returns")]
)
def test_a_path_that_would_go_round_a_write_stalls(sim, answer, instead):
    run = ended(sim, flows.agent())
    run.rewind("llm#2", Done(answer))
    for _ in range(2):
        with pytest.raises(RunStalled, match=f"made pay, book, mail before it went back, and now {instead}") as stall:
            run.result()
        assert (stall.value.reason, writes()) == ("kept_write", WRITES)
        with pytest.raises(InvalidState, match="cancel it with force"):
            run.cancel()
        run.retry(accept_changes=True)


def test_writes_that_are_left_stand_and_are_still_not_repeated(sim):
    run = ended(sim, flows.agent())
    run.rewind("llm#2", Done("other"), leave=["pay", "mail"])
    with pytest.raises(RunStalled, match="made book before"):
        run.result()
    run.rewind(leave="book")
    run.result()
    assert writes() == [*WRITES, ("pay", "other")]
    assert [each.name for each in run.history() if each.details.get("kept")] == ["pay"]


def test_a_write_that_is_named_is_made_again_under_a_new_key(sim):
    run = ended(sim, flows.agent())
    run.rewind("pay", repeat=["pay", "book", flows.mail])
    run.result()
    assert writes() == WRITES * 2
    assert len({each[2] for each in made if each[0] == "pay"}) == 2
    assert names(run, "undone") == ["pay", "book", "mail", "llm#3"]


def test_an_answer_replaces_a_writes_result_without_a_new_attempt(sim):
    run = ended(sim, flows.agent())
    run.rewind(flows.pay, Done("mended"))
    assert (run.result(), writes()) == ("summary: mended", WRITES)
    run.rewind("pay", Done(7))
    with pytest.raises(RunStalled, match="was refused"):
        run.result()
    run.rewind("pay", Done("again"))
    assert (run.result(), writes()) == ("summary: again", WRITES)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"call": "lm"}, InvalidState, "no call 'lm' to go back to. Did you mean"),
        ({}, InvalidState, "Name the call"),
        ({"call": "llm", "repeat": ["llm"]}, InvalidState, "Those are pay"),
        ({"call": "llm", "repeat": ["pay"]}, InvalidState, "its key is the code's own"),
        ({"call": "llm", "repeat": ["pay"], "leave": ["pay"]}, UsageError, "both"),
        ({"call": "llm", "outcome": "text"}, UsageError, "takes Done"),
        ({"call": "pay", "outcome": Done("x"), "repeat": "pay"}, UsageError, "neither"),
    ],
)
def test_a_refusal_changes_nothing(sim, arguments, error, words):
    run = ended(sim, flows.own_key())
    before = run.status(), run.history()
    with pytest.raises(error, match=words):
        run.rewind(**arguments)
    assert (run.status(), run.history()) == before


def test_a_call_in_doubt_is_resolved_first(sim):
    run = sim.start(flows.doubtful())
    sim.run_until_idle()
    with pytest.raises(InvalidState, match="mail may or may not have taken effect. Resolve it first"):
        run.rewind("llm", repeat=["mail"])
    run.pause()
    run.resolve("mail", Done(None))
    run.rewind("llm")
    run.resume()
    run.result()
    assert writes() == [("mail", "lost")]


def test_events_are_delivered_again_ahead_of_later_ones_and_a_warm_body_is_dropped(url):
    with Client(url) as client, Worker(flows.ALL, url=url):
        run = client.start(flows.approved())
        run.send("vote", 1, key="first")
        run.send("vote", 2)
        eventually(lambda: run.status().detail == "receive:vote#3")
        run.pause()
        run.send("vote", 3)
        eventually(lambda: run.status().detail == "paused")
        run.rewind("llm")
        assert not run.send("vote", 1, key="first")
        run.resume()
        assert run.result(30) == [1, 2, 3]

        warm = client.start(flows.approved())
        eventually(lambda: warm.status().state == "waiting")
        warm.rewind("llm")
        eventually(lambda: warm.status().detail == "receive:vote#2")
        assert len(made) == 4


def test_a_cancellation_is_undone_and_can_be_made_again(sim):
    run = sim.start(flows.patient())
    sim.advance(400)
    for _ in range(2):
        run.cancel(by="bo")
        with pytest.raises(RunCancelled):
            run.result()
        run.rewind(leave=["mail"])
        sim.advance(100)
    sim.advance(401)
    assert (run.status().state, writes()) == ("completed", [("mail", "sorry")])
    assert [each.state for each in run.history() if each.name == "action:cancel"] == ["undone"] * 2


@pytest.mark.parametrize("begun", [True, False])
def test_a_run_that_was_cancelled_by_force_goes_on(sim, begun):
    run = sim.start(flows.patient())
    if begun:
        sim.advance(1)
    run.cancel(force=True)
    run.rewind()
    assert run.result() == "served"


def test_a_write_that_was_made_again_beside_an_earlier_outcome_is_stopped_by_a_cancellation(sim):
    async def slowly(text: str) -> None:
        made.append(("mail", text))
        await asyncio.sleep(60)

    async def mailing() -> None:
        await flows.llm("plan")
        await repeat(flows.mail("news"), every=HOUR)

    @workflow
    async def flow() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(mailing())
            group.create_task(sleep(5))

    sim.deploy([flow])
    sim.fake(flows.mail, slowly)
    run = sim.start(flow())
    sim.advance(10)
    run.rewind("repeat:mail")
    sim.advance(HOUR + 10)
    run.cancel()
    sim.advance(5)
    sim.crash()
    sim.advance(HOUR / 10)
    run.resolve("mail#2@1", NotDone())
    sim.advance(HOUR / 10)
    assert (run.status().state, writes()) == ("cancelled", [("mail", "news")])


def test_a_timeout_around_the_point_begins_again(sim):
    run = ended(sim, flows.impatient())
    drafts.append("better")
    run.rewind("llm")
    assert run.result() == "better"


def test_a_timer_that_ended_before_a_kept_write_was_called_again_is_not_around_that_write(sim):
    async def slowly() -> None:
        await asyncio.sleep(5)
        await flows.pay("order")
        await flows.mail("done")

    @workflow
    async def flow() -> None:
        await flows.llm("plan")
        await asyncio.gather(slowly(), sleep(HOUR))

    sim.deploy([flow])
    run = ended(sim, flow())
    run.rewind("llm")
    run.result()
    run.rewind("mail", repeat="mail")
    run.result()
    assert writes() == [("pay", "order"), ("mail", "done"), ("mail", "done")]


@pytest.fixture
def set_clock_back(sim, monkeypatch):
    """As when the next worker's clock lags, or the database's is set back."""

    def set_back(seconds):
        sim.crash()
        monkeypatch.setattr(sim, "_origin", sim._origin - seconds * 1_000_000)

    return set_back


def test_a_timer_that_ended_before_the_point_is_not_around_it_whatever_the_clocks_say(sim, set_clock_back):
    @workflow
    async def flow() -> str:
        await asyncio.gather(sleep(5), asyncio.sleep(6))
        await receive("go")
        await flows.mail("done")
        return await flows.llm("summary")

    sim.deploy([flow])
    run = sim.start(flow())
    sim.advance(7)
    set_clock_back(3)
    run.send("go")
    run.result()
    drafts.append("better")
    run.rewind("llm")
    assert (run.result(0), writes()) == ("better", [("mail", "done")])


def test_a_timeout_around_the_point_begins_again_whatever_the_clocks_say(sim, set_clock_back):
    @workflow
    async def flow() -> str:
        async with asyncio.timeout(60):
            await sleep(10)
            await receive("go")
            await sleep(1)
        return "in time"

    sim.deploy([flow])
    run = sim.start(flow())
    sim.advance(11)
    set_clock_back(3)
    run.send("go")
    run.result()
    sim.advance(HOUR)
    run.rewind("receive:go")
    assert run.result() == "in time"


@pytest.mark.parametrize("way", ["rewind", "fork"])
def test_events_are_delivered_again_in_their_order_whatever_the_clocks_say(sim, set_clock_back, way):
    run = sim.start(flows.approved())
    sim.advance(10)
    for vote in range(3):
        run.send("vote", vote)
        sim.run_until_idle()
        set_clock_back(1)
    run = run.fork("llm") if way == "fork" else run.rewind("llm") or run
    assert run.result() == [0, 1, 2]


@pytest.mark.parametrize("way", ["rewind", "fork", "rewind twice"])
def test_the_clock_at_the_top_of_the_body_stays_what_it_was(sim, way):
    @workflow
    async def flow() -> str:
        began = now().isoformat()
        await flows.llm(began)
        await sleep(HOUR)
        await flows.mail(await flows.llm("draft"))
        return began

    sim.deploy([flow])
    run = sim.start(flow())
    began = run.result()
    drafts.extend(["", "better"] if way == "rewind twice" else [])
    run = run.fork("llm") if way == "fork" else run.rewind("llm") or run
    if way == "rewind twice":
        sim.advance(2 * HOUR)
        run.rewind(repeat="mail")
    assert run.result() == began


@pytest.mark.parametrize("hours", [[45], [15, 30], [5, 40]], ids=str)
@pytest.mark.parametrize("again", ["sleep:1d6h", "receive:sign up", "retry"])
def test_a_timer_that_began_late_counts_from_its_own_start_when_a_deploy_changes_it(sim, again, hours):
    def version(hours):
        @workflow(name="flow")
        async def flow() -> None:
            (await receive_request("sign up")).reply("welcome")
            if not hours:
                raise Fail("a bug")
            for length in hours:
                await sleep(length * HOUR)

        return flow

    sim.deploy([old := version([] if again == "retry" else [30])])
    run = sim.start(old())
    run.ask("sign up")
    sim.advance(20 * HOUR)
    sim.deploy([version([30])])
    began = sim.now
    run.retry() if again == "retry" else run.rewind(again)
    sim.advance(HOUR)
    sim.deploy([version(hours)])
    run.wake()
    run.result()
    assert round((sim.now - began).total_seconds() / HOUR) == 45


@pytest.mark.parametrize("left", [False, True])
def test_a_request_that_led_to_a_kept_write_is_not_handled_again_after_continue_as_new(sim, left):
    @workflow
    async def flow() -> None:
        request = await receive_request("order")
        if await flows.llm("draft") == "draft":
            await flows.mail(request.value)
        await sleep(HOUR)
        await continue_as_new(flow())

    sim.deploy([flow])
    run = sim.start(flow())
    with pytest.raises(TimeoutError):
        run.ask("order", "once", key="a", timeout=1)
    drafts.extend(["other"] if left else [])
    run.rewind("receive:order", leave=["mail"] if left else [])
    with pytest.raises(InvalidState, match="continued as new without replying"):
        run.ask("order", "once", key="a")
    assert writes() == [("mail", "once")]


def test_a_send_is_made_after_a_rewind_of_a_generation_that_had_made_no_call(sim):
    broken = [True]

    @workflow
    async def listener() -> list[int]:
        return [await receive("round", int), await receive("round", int)]

    @workflow
    async def flow(round: int) -> None:
        if round == 1:
            await flows.llm("first")
        elif broken:
            await asyncio.Event().wait()
        await send(listener, "one", "round", round)
        if round == 1:
            await continue_as_new(flow(2))

    sim.deploy([flow, listener])
    other, run = sim.start(listener(), key="one"), sim.start(flow(1))
    sim.advance(1)
    run.cancel(force=True)
    broken.clear()
    run.rewind()
    assert other.result() == [1, 2]


def test_children_are_kept_with_their_outcomes_through_a_prune(sim):
    run = sim.start(flows.family())
    first = run.result()
    run.rewind("llm")
    sim.client.prune(older_than=0)
    assert (run.result(), len(writes())) == (first, 4)
    run.rewind("llm#2", repeat=["spawn_each", "spawn:part"])
    again = run.result()
    assert (again[0], len(writes()), len(set(first + again))) == (first[0], 7, 7)


@workflow
async def fan_out() -> list[str | None]:
    def parts(names):
        for name in names:
            if name == "!":
                raise Fail("no such part")
            yield flows.part(name)

    group = await spawn_each(parts(await flows.llm("ab")))
    return [each.value async for each in group.results()]


@pytest.mark.parametrize("names", ["", "a", "ax", "abc", "ab!"])
def test_a_group_with_another_source_is_another_write(sim, names):
    sim.deploy([fan_out, flows.part])
    run = ended(sim, fan_out())
    run.rewind("llm", Done(names))
    with pytest.raises(RunStalled, match="now calls spawn_each with a difference in source") as stall:
        run.result()
    assert (stall.value.reason, len(writes())) == ("kept_write", 2)
    run.rewind(leave="spawn_each")
    if "!" in names:
        with pytest.raises(RunFailed, match="no such part"):
            run.result()
        return
    second = run.result()
    assert sorted(what for _, what in writes()[2:]) == list(names)
    for again in (names, "ab"):  # each source gets its own group
        run.rewind("llm", Done(again), leave=["spawn_each", "spawn_each#2"])
        assert (run.result() == second, len(writes())) == (again == names, 2 + len(names))


def test_a_group_whose_key_failed_midway_is_still_the_same_write(sim, monkeypatch):
    @workflow
    async def flow() -> None:
        await flows.llm("plan")
        with suppress(KeyError):
            await spawn_each(map(flows.part, "ab"), key=lambda call: {"a": "first"}[call.args[0]])

    monkeypatch.setattr(children, "_PAGE", 1)
    sim.deploy([flow, flows.part])
    run = ended(sim, flow())
    run.rewind("llm")
    run.result()
    assert writes() == [("pay", "a")]


def test_a_cancellation_reaches_a_run_that_waits_for_a_kept_child():
    @workflow
    async def slow() -> None:
        await receive("never")

    @workflow
    async def parent() -> None:
        await flows.llm("plan")
        await slow()

    with Simulator([parent, slow]) as sim:
        run = sim.start(parent())
        sim.run_until_idle()
        run.rewind("llm")
        sim.run_until_idle()
        run.cancel()
        with pytest.raises(RunCancelled):
            run.result()


def test_a_child_whose_cancellation_a_rewind_has_dropped_is_cancelled_again(sim, monkeypatch):
    run = flows.cancel_by_force_while_it_cancels_its_child(sim, monkeypatch)
    run.rewind()
    assert run.result(HOUR) == "gave up"


def test_a_run_whose_parent_has_its_outcome_or_whose_key_has_moved_on_is_refused(sim):
    parent = ended(sim, flows.family())
    for child in sim.client.list(workflow=flows.part):
        with pytest.raises(InvalidState, match=f"run {parent.id} has had its outcome"):
            child.rewind("pay")
    old = ended(sim, flows.agent(), key="k")
    sim.start(flows.agent(), key="k", if_ended="restart")
    with pytest.raises(InvalidState, match="has a newer run"):
        old.rewind("llm")


def test_a_kept_repeat_goes_on_with_its_next_tick(sim):
    run = sim.start(flows.subscription())
    sim.advance(250)
    run.rewind("llm")
    sim.advance(100)
    assert writes() == [("pay", "month")] * 3


def test_a_reply_and_an_event_to_another_run_are_writes(sim):
    listener = sim.start(flows.approved(), key="listener")
    run = sim.start(flows.talkative())
    assert run.ask("quote", 1) == 2
    run.result()
    run.rewind("llm")
    run.result()
    sim.run_until_idle()
    assert listener.status().detail == "receive:vote#2"


def test_the_async_client_rewinds_and_forks(sqlite_url):
    async def main():
        async with AsyncClient(sqlite_url) as client, Worker(flows.ALL, url=sqlite_url):
            run = await client.start(flows.agent())
            await run.result(30)
            drafts.append("better")
            await run.rewind("llm#3")
            assert (await run.result(30)).startswith("better")
            fork = await run.fork("llm#4", Done("forked"))
            assert (await fork.result(30)).startswith("forked")

    asyncio.run(main())


def test_telling_kept_groups_apart_reads_each_source_a_few_times(monkeypatch):
    groups = 20

    @step.idempotent
    async def plan() -> None: ...

    @workflow
    async def part(group: int, number: int) -> None: ...

    @workflow
    async def flow() -> None:
        await plan()
        for group in range(groups):
            await spawn_each([part(group, number) for number in range(5)])

    with Simulator([flow, part]) as sim:
        run = sim.start(flow())
        run.result()
        sim.run_until_idle()
        seen, taken = [], commands.taken
        monkeypatch.setattr(commands, "taken", lambda *given: seen.append(1) or taken(*given))
        run.rewind("plan")
        run.result()
    assert len(seen) <= 4 * 5 * groups
