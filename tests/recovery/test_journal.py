"""After a failover, the worker puts back what the database has lost."""

import asyncio
import itertools
from functools import partial

import pytest

from perdure import AUTO, Done, RetryPolicy, continue_as_new, receive, sleep, spawn_each, step, workflow
from perdure._store import incarnations, marks, restoring
from perdure._store.database import Recovering
from perdure._worker import journal
from perdure._worker.recovery import Recovery

effects = []
counter = itertools.count()


@pytest.fixture(autouse=True)
def _no_effects():
    effects.clear()


@step.at_most_once
async def mail(what: object) -> None:
    effects.append(what)


@step.transactional
def book(connection, steady: bool) -> int:
    connection.execute("insert into bookings values (1)")
    return 7 if steady else next(counter)


@workflow
async def twice() -> None:
    await mail(await receive("go"))
    await mail(await receive("go"))


def test_a_worker_can_write_nothing_from_the_failover_until_its_recovery_is_over(losing):
    sim = losing(twice)
    sim.copy()
    store = sim._worker().store._guard
    sim.fail_over()
    for _ in range(2):  # before a heartbeat has noticed, and after
        with pytest.raises(Recovering):
            store.write(lambda session: None)
        sim._worker().beat()
    sim.recover()
    store.write(lambda session: None)


def test_an_event_that_was_lost_once_it_had_been_read_is_not_taken_again(losing):
    sim = losing(twice)
    run = sim.start(twice())
    sim.copy()
    run.send("go", 1, key="first")
    sim.run_until_idle()
    sim.fail_over()
    run.send("go", 2)  # which is given the lost one's id
    run.send("go", 1, key="first")
    sim.recover()
    run.result()
    assert effects == [1, 2]


@pytest.mark.parametrize("steady", [True, False])
def test_a_transactional_step_is_made_again_and_the_run_stalls_if_its_result_differs(losing, steady):
    @workflow
    async def flow() -> int:
        await mail(number := await book(steady))
        return number

    sim = losing(flow)
    sim.query("create table bookings (number)")
    sim.copy()
    run = sim.start(flow())
    first = run.result()
    sim.fail_over()
    sim.recover()
    if not steady:
        assert run.status().reason == "writes_lost"
        run.retry()
    assert (run.result(), effects, sim.query("select count(*) from bookings")) == (first, [first], [(1,)])
    assert [entry.name for entry in run.history() if entry.kind == "step"] == ["book", "mail"]


def test_a_run_whose_lost_transactional_step_lies_before_a_continue_as_new_is_marked(losing):
    @workflow
    async def flow(again: bool) -> None:
        if again:
            await book(True)
            await continue_as_new(flow(False))
        await mail("once")

    sim = losing(flow)
    sim.query("create table bookings (number)")
    sim.copy()
    run = sim.start(flow(True))
    run.result()
    sim.fail_over()
    sim.recover()
    assert (run.status().reason, effects) == ("outcome_unknown", ["once"])
    assert sim.query("select count(*) from bookings") == [(1,)]


def test_a_journal_that_has_overflowed_leads_to_marks(losing, monkeypatch):
    monkeypatch.setattr(journal, "_BYTES", 0)
    sim = losing(twice)
    run = sim.start(twice())
    sim.copy()
    run.send("go", 1)
    sim.run_until_idle()
    sim.fail_over()
    sim.recover()
    run.send("go", 1)
    sim.run_until_idle()
    assert (run.status().reason, effects) == ("outcome_unknown", [1])


def test_children_count_towards_the_size_of_the_journal(losing):
    @workflow(queue="unserved")
    async def child() -> None: ...

    @workflow
    async def parent() -> None:
        await spawn_each(child() for _ in range(1000))

    sim = losing(parent, child)
    sim.start(parent())
    sim.run_until_idle()
    assert sim._worker().claims.journal._size > 1000 * 300


def test_a_journal_that_has_forgotten_only_what_survived_marks_nothing(losing, monkeypatch):
    monkeypatch.setattr(journal, "_AGE", 400_000)
    sim = losing(twice)
    first, second = sim.start(twice()), sim.start(twice())
    for run, pause in ((first, 0.5), (second, 0)):
        run.send("go", 1)
        sim.advance(pause)
    sim.copy()
    sim.fail_over()
    sim.recover()
    assert sim._worker().claims.journal.forgot_until
    assert (first.status().marked, effects) == (False, [1, 1])


def test_a_journal_that_cannot_be_put_back_leads_to_marks(losing, monkeypatch):
    sim = losing(twice)
    run = sim.start(twice())
    sim.copy()
    run.send("go", 1)
    sim.run_until_idle()
    sim.fail_over()
    monkeypatch.setattr(restoring, "put_back", lambda *arguments, **options: 1 / 0)
    sim.recover()
    assert run.status().marked


def test_marks_that_a_second_failover_loses_are_set_again(losing):
    sim = losing(twice)
    run = sim.start(twice())
    sim.copy()
    run.send("go", 1)
    sim.run_until_idle()
    sim.fail_over()
    sim.query("update perdure.runs set epoch = epoch + 5")  # as by unlocks, after which the journal no longer fits
    sim.copy(settle=False)
    sim.recover()
    assert run.status().marked
    sim.fail_over()
    sim.recover()
    run.send("go", 1)
    sim.run_until_idle()
    assert (run.status().reason, effects) == ("outcome_unknown", [1])


def test_a_run_that_went_on_under_a_mark_is_marked_again_if_that_recovery_is_lost(losing):
    sim = losing(twice)
    run = sim.start(twice())
    sim.run_until_idle()
    columns = "id, lease, started_at, seen_at, info"
    sim.query(f"insert into perdure.workers ({columns}) select 'silent', {columns[4:]} from perdure.workers")
    sim.copy(settle=False)
    sim.fail_over()
    sim.copy(settle=False)
    sim.recover()
    assert run.status().marked
    sim.fail_over()
    sim.query("delete from perdure.workers where id = 'silent'")  # as if it had turned up, with nothing to say
    sim.recover()
    assert run.status().marked


def test_a_transactional_step_is_made_again_although_a_second_failover_interrupts_the_recovery(losing, monkeypatch):
    @workflow
    async def flow() -> None:
        await book(True)
        await sleep(1)

    put_back = restoring.put_back

    def only_up_to_the_step(session, incarnation, worker, journal, born_after):
        early = {run_id: [each for each in own if each.run.epoch == 1] for run_id, own in journal.items()}
        return put_back(session, incarnation, worker, {id: own for id, own in early.items() if own}, born_after)

    sim = losing(flow)
    sim.query("create table bookings (number)")
    sim.copy()
    run = sim.start(flow())
    run.result()
    sim.fail_over()
    with monkeypatch.context() as patch:
        patch.setattr(restoring, "put_back", only_up_to_the_step)
        sim._worker().beat()
        sim.advance(1)
    sim.copy(settle=False)
    sim.fail_over()
    sim.recover()
    run.result()
    assert sim.query("select count(*) from bookings") == [(1,)]


def test_a_write_that_is_found_after_a_forced_cancellation_can_be_resolved(losing):
    @step.at_most_once
    async def slow() -> None:
        await asyncio.sleep(3600)

    @workflow
    async def flow() -> None:
        for _ in range(4):
            await receive("go")
        await slow()

    sim = losing(flow)
    run = sim.start(flow())
    sim.copy()
    for _ in range(4):
        run.send("go")
        sim.advance(1)
    sim.fail_over()
    run.cancel(force=True)
    sim.recover()
    assert (run.status().state, run.status().reason) == ("cancelled", "outcome_unknown")
    run.resolve("slow", Done(None))
    assert [entry.state for entry in run.history() if entry.name == "slow"] == ["completed"]
    assert run.status().reason is None


def test_a_lost_start_that_is_submitted_again_before_the_recovery_is_marked(losing):
    @workflow
    async def flow() -> None:
        await mail("once")

    sim = losing(flow)
    sim.copy()
    sim.start(flow(), key="order").result()
    sim.fail_over()
    again = sim.start(flow(), key="order")
    sim.recover()
    assert (again.status().reason, effects) == ("outcome_unknown", ["once"])


def test_a_run_that_was_cancelled_as_if_it_had_never_begun_cleans_up(losing):
    @workflow
    async def flow() -> None:
        try:
            await mail("do")
            await sleep(3600)
        finally:
            await mail("undo")

    sim = losing(flow)
    run = sim.start(flow(), delay=1)
    sim.copy()
    sim.advance(2)
    sim.fail_over()
    run.cancel()
    sim.recover()
    assert (run.status().state, effects) == ("cancelled", ["do", "undo"])


@pytest.mark.parametrize("force", [True, False])
def test_a_cancellation_just_before_the_worker_gives_a_run_up_hides_no_write(losing, monkeypatch, force):
    @workflow
    async def flow() -> None:
        await mail("once")
        await sleep(3600)

    give_up = Recovery._give_up

    def after_a_cancellation(*arguments):
        run.cancel(force=force)
        return give_up(*arguments)

    sim = losing(flow)
    run = sim.start(flow(), delay=1)
    sim.copy()
    sim.query("update perdure.runs set epoch = epoch + 5")  # as by unlocks, after which the journal no longer fits
    sim.advance(2)
    sim.fail_over()
    monkeypatch.setattr(Recovery, "_give_up", after_a_cancellation)
    sim.recover()
    assert effects == ["once"]
    if force:
        assert [entry.state for entry in run.history() if entry.name == "mail"] == ["completed"]
    else:
        assert run.status().marked


@pytest.mark.parametrize("way", ["fork", "rewind"])
def test_a_lost_fork_or_rewind_does_not_lead_to_a_write_under_another_key(losing, way):
    refusing = [way == "rewind"]

    @step.keyed(no_effect_on=[LookupError])
    async def pay(idempotency_key: str = AUTO) -> None:
        if refusing[0]:
            raise LookupError
        effects.append(idempotency_key)

    @workflow
    async def flow() -> None:
        await sleep(1)
        await pay()
        await mail("paid")

    sim = losing(flow)
    run = sim.start(flow())
    sim.advance(5)
    sim.copy()
    refusing[0] = False
    run.fork("sleep:1s", repeat="mail") if way == "fork" else run.rewind("sleep:1s")
    sim.advance(5)
    before = list(effects)
    sim.fail_over()
    sim.recover()
    if way == "rewind":
        run.retry()
    sim.advance(5)
    assert effects == before


def test_an_unlock_after_the_failover_does_not_pass_for_one_that_was_lost(losing, monkeypatch):
    @step.idempotent
    async def slow(seconds: int) -> None:
        await asyncio.sleep(seconds)

    @workflow
    async def flow() -> None:
        await slow(1)
        await mail("once")
        await slow(2)

    sim = losing(flow)
    run = sim.start(flow())
    sim.copy()
    sim.advance(2)
    run.unlock()
    sim.advance(10)
    sim.fail_over()
    run.unlock()
    put_back = restoring.put_back

    def later_claim_first(session, incarnation, worker, journal, born_after):
        later = {run.id: [each for each in journal[run.id] if each.run.epoch > 1]}  # as if it were another worker's
        put_back(session, incarnation, worker, later, born_after)
        return put_back(session, incarnation, worker, journal, born_after)

    monkeypatch.setattr(restoring, "put_back", later_claim_first)
    sim.recover()
    assert (run.status().marked, run.status().reason, effects) == (True, "outcome_unknown", ["once"])


def test_an_answer_given_after_the_failover_does_not_reach_a_namesake_past_a_continue_as_new(losing):
    @step.at_most_once
    async def pay(first: bool) -> None:
        if not first:
            effects.append("paid")
        raise TimeoutError

    @workflow
    async def flow(first: bool) -> None:
        await pay(first)
        await continue_as_new(flow(False))

    sim = losing(flow)
    run = sim.start(flow(True))
    sim.copy()
    run.resolve("pay", Done(None))
    sim.advance(1)
    sim.fail_over()
    run.resolve("pay", Done(None))
    sim.recover()
    assert (run.status().reason, effects) == ("outcome_unknown", ["paid"])


@workflow
async def family(depth: int) -> None:
    await (family(depth - 1) if depth else mail("once"))


@pytest.mark.parametrize("late", ["before the recovery ends", "after it"])
def test_a_child_that_comes_back_after_its_worker_has_given_it_up_repeats_nothing(losing, monkeypatch, late):
    sim = losing(family)
    run = sim.start(family(1), delay=1)
    sim.copy()
    sim.advance(2)
    sim.fail_over()
    put_back, try_to_settle, parents = restoring.put_back, incarnations.try_to_settle, []

    def without_the_parent(session, journal, **others):
        if run.id in journal:  # as if that were in the journal of a slower worker
            parents.append(partial(put_back, journal={run.id: journal[run.id][:1]}, **others))
        return put_back(session, journal={id: own for id, own in journal.items() if id != run.id}, **others)

    def settle(session, **others):
        if late == "before the recovery ends":
            parents[0](session)
        settled = try_to_settle(session, **others)
        if settled.settled_at:
            parents[0](session)
        return settled

    monkeypatch.setattr(restoring, "put_back", without_the_parent)
    monkeypatch.setattr(incarnations, "try_to_settle", settle)
    sim.recover()
    sim.recover()
    assert effects == ["once"]
    assert sim.query("select reason from perdure.runs where parent_id is not null") == [("outcome_unknown",)]


def test_a_lost_write_marks_the_nearest_ancestor_that_is_left(losing):
    @workflow
    async def middle() -> None:
        await sleep(1)
        await family(1)

    @workflow
    async def root() -> None:
        await middle()

    sim = losing(root, middle, family)
    sim.start(root())
    sim.copy()
    sim.query("update perdure.runs set epoch = epoch + 5")  # as by unlocks, after which the journal no longer fits
    sim.advance(2)
    sim.fail_over()
    sim.recover()
    sim.recover()
    assert effects == ["once"]


def test_the_lost_child_of_a_run_that_was_cancelled_by_force_comes_back_and_cleans_up(losing):
    @workflow
    async def child() -> None:
        try:
            await mail("do")
            await sleep(3600)
        finally:
            await mail("undo")

    @workflow
    async def parent() -> None:
        await child()

    sim = losing(parent, child)
    run = sim.start(parent(), delay=1)
    sim.copy()
    sim.advance(2)
    sim.fail_over()
    run.cancel(force=True)
    sim.recover()
    assert (sim.query("select state from perdure.runs"), effects) == ([("cancelled",)] * 2, ["do", "undo"])


def test_a_forced_cancellation_shows_the_writes_of_each_holder_whichever_comes_first(losing, monkeypatch):
    sim = losing(twice)
    run = sim.start(twice())
    sim.copy()
    for number in (1, 2):
        run.send("go", number)
        sim.advance(1)
    sim.fail_over()
    run.cancel(force=True)
    put_back = restoring.put_back

    def last_claim_first(session, journal, **others):
        own = journal[run.id]
        put_back(session, journal={run.id: [each for each in own if each.run.epoch == own[-1].run.epoch]}, **others)
        return put_back(session, journal=journal, **others)

    monkeypatch.setattr(restoring, "put_back", last_claim_first)
    sim.recover()
    assert [entry.state for entry in run.history() if entry.kind == "step"] == ["completed"] * 2


def test_a_forced_cancellation_shows_a_lost_attempt_of_the_claim_that_it_ended(losing):
    refusals = [LookupError()]

    @step.at_most_once(retry=RetryPolicy(base=1, retry_on=[LookupError]), no_effect_on=[LookupError])
    async def pay() -> None:
        if refusals:
            raise refusals.pop()

    @step.idempotent
    async def hold() -> None:
        await asyncio.sleep(3600)

    @workflow
    async def flow() -> None:
        await asyncio.gather(pay(), hold())

    sim = losing(flow)
    run = sim.start(flow())
    sim.copy()
    sim.advance(3)
    sim.fail_over()
    run.cancel(force=True)
    sim.recover()
    assert [entry.state for entry in run.history() if entry.name == "pay"] == ["completed"]


def test_the_results_of_a_group_are_not_read_before_its_children_are_back(losing):
    @step.idempotent
    async def hold(seconds: int) -> None:
        await asyncio.sleep(seconds)

    @workflow
    async def child(number: int) -> int:
        return number

    async def gathered() -> list[int]:
        await hold(1)
        group = await spawn_each(child(number) for number in range(2))
        values = []
        async for each in group.results(1):
            values.append(each.value)
            await hold(5)
        return values

    @workflow
    async def parent() -> list[int]:
        return (await asyncio.gather(gathered(), hold(15)))[0]

    sim = losing(parent, child)
    run = sim.start(parent())
    sim.copy()
    sim.advance(5.5)
    sim.fail_over()
    sim.advance(1)
    sim.recover()
    assert run.result() == [0, 1]


@pytest.mark.parametrize("then", ["resolve", "cancel"])
def test_the_results_of_a_group_wait_for_a_child_that_is_open_again(losing, monkeypatch, then):
    @workflow
    async def child() -> int:
        await mail("once")
        return 7

    @workflow
    async def parent() -> list[tuple[str, int | None]]:
        await sleep(1)
        group = await spawn_each([child()])
        await group.wait()
        await receive("go")
        return [(each.state, each.value) async for each in group.results()]

    sim = losing(parent, child)
    run = sim.start(parent())
    sim.copy()
    sim.advance(3)
    sim.fail_over()
    follows = restoring._follows  # the child's transitions cannot go back, so it is marked
    monkeypatch.setattr(restoring, "_follows", lambda each, *rest: each.run.id == run.id and follows(each, *rest))
    sim.recover()
    sim.recover()
    run.send("go")
    sim.advance(300)
    assert run.status().state == "waiting"
    if then == "cancel":
        run.cancel()
        sim.advance(1)
        assert run.status().state == "cancelled"
    else:
        (reopened,) = sim.client.list(parent=run.id)
        reopened.resolve("mail", Done(None))
        assert (run.result(), effects) == ([("completed", 7)], ["once"])


def test_a_mark_from_an_earlier_loss_is_not_the_one_that_is_owed(losing):
    sim = losing(twice)
    run = sim.start(twice(), delay=60)
    sim.query("update perdure.runs set marked_since = 1, marked_until = 2")
    sim._db.write(lambda session: marks.owe(session, [run.id]))
    assert sim._db.write(partial(marks.mark_owed, since=3, noticed=4)) == 1
    assert sim.query("select marked_since, marked_until > 4 from perdure.runs") == [(1, True)]
