import gc
import os
import subprocess
import sys
from collections import Counter
from contextlib import closing
from copy import copy
from dataclasses import replace
from pathlib import Path

import pytest

from perdure._model.records import Record
from perdure._replay import execution, history
from perdure._store import committing, events
from perdure._worker.calls import lost_commits
from perdure._worker.journal import Journal
from tests.simulation.by_name import ByNameAndCount
from tests.simulation.faults import CHANCES
from tests.simulation.losses import KINDS
from tests.simulation.playing import changes_code, loses_commits, simulate
from tests.simulation.store import Store

SEEDS = range(300)
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def store():
    gc.freeze()  # see run_batch
    with closing(Store()) as store:
        yield store
    gc.unfreeze()


@pytest.fixture(scope="module")
def reports(store):
    return [simulate(store, seed) for seed in SEEDS]


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def test_no_schedule_breaks_an_invariant(reports):
    broken = {report.seed: report.broken[0] for report in reports if report.broken}
    assert not broken, "For a trace: python -m tests.simulation --seed SEED"


@pytest.mark.parametrize("seed", [1303, 2621, 4037, 38232, 82258, 126564, 199645])
def test_rare_schedules_break_no_invariant(store, seed):
    assert not simulate(store, seed).broken


def test_the_schedules_meet_every_fault_call_and_action(reports):
    figures = sum((report.figures for report in reports), Counter())
    wanted = {
        "faults": [*CHANCES, "deploy", "rollback", "pruning", *KINDS],
        "lost commits": ["transitions put back", "runs marked"],
        "changed code": ["offered to another worker", "diverged"],
        "calls": [
            "step",
            "sleep",
            "timer",
            "wait_until",
            "receive",
            "tick",
            "child",
            "spawn",
            "join",
            "group",
            "page",
            "reply",
            "send",
        ],
        "talking": ["runs replaced", "runs expired", "runs for unread events", "debounced starts", "retractions read"],
        "attempts": ["idempotent", "keyed", "at_most_once", "transactional"],
        "operator": ["cancel", "force", "retry", "resolve", "unlock", "wake", "pause", "rewind", "fork"],
        "runs": ["completed", "failed", "cancelled"],
        "needed a person": ["outcome_unknown", "step_failed"],
        "jobs": ["attempted"],
        "takeovers": ["of a run"],
    }
    assert not [(group, kind) for group, kinds in wanted.items() for kind in kinds if not figures[group, kind]]


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_a_seed_gives_the_same_schedule_in_any_process_and_order(reports, hash_seed):
    seeds = list(SEEDS[int(hash_seed) :: 8])[::-1]
    script = (
        "from tests.simulation.store import Store; from tests.simulation.playing import simulate; store = Store()\n"
        f"for seed in {seeds}: print(simulate(store, seed).digest())"
    )
    assert python("-c", script, PYTHONHASHSEED=hash_seed).split() == [reports[seed].digest() for seed in seeds]


def test_the_command_prints_figures_or_one_trace(reports):
    runs = sum(count for report in reports[5:8] for (group, _), count in report.figures.items() if group == "runs")
    figures = python("-m", "tests.simulation", "--seeds", "3", "--first", "5", "--processes", "2")
    assert "schedules: 3 (seeds 5 to 7)" in figures
    assert f"\nruns: {runs}\n" in figures
    assert python("-m", "tests.simulation", "--seed", "5").splitlines() == list(reports[5].lines())


def without_the_epoch_check(monkeypatch):
    """Every transition passes for one of the current holder's."""
    commit = committing.commit

    def restamped(db, transition):
        run = transition.run
        ((epoch,),) = db.select(f"select epoch from perdure_runs where id = '{run.id}'")
        rev = transition.rev + ((epoch - run.epoch) << 32)
        calls = [(run.id, epoch, rev, *row[3:]) for row in transition.calls]
        return replace(transition, run=run._replace(epoch=epoch), rev=rev, calls=calls)

    monkeypatch.setattr(committing, "commit", lambda db, batch: commit(db, [restamped(db, each) for each in batch]))


def without_the_start_mark(monkeypatch):
    """An attempt is stored only once it has ended."""
    row = Record.row

    def unmarked(record):
        if record.state != "running":
            return row(record)
        earlier = copy(record)
        earlier.state, earlier.attempts = "waiting", record.attempts[:-1]
        return row(earlier)

    monkeypatch.setattr(Record, "row", unmarked)


def without_the_order_of_delivery(monkeypatch):
    """A replay delivers the outcomes in the order in which their calls were made."""
    monkeypatch.setattr(history, "outcome_key", history.call_key)


def without_the_cursor(monkeypatch):
    """A call is known by its name and its count, so that an edit shifts the timers after it."""
    monkeypatch.setattr(execution, "HistoryCursor", ByNameAndCount)


def without_event_deduplication(monkeypatch):
    send, tokens = events.send, iter(range(10**9))
    monkeypatch.setattr(events, "send", lambda session, letter: send(session, letter._replace(token=f"{next(tokens)}")))


@pytest.mark.parametrize(("owner", "safeguard"), [(Journal, "add"), (lost_commits, "presume_attempt")])
def test_an_engine_that_lacks_a_safeguard_against_lost_commits_is_caught(store, monkeypatch, owner, safeguard):
    monkeypatch.setattr(owner, safeguard, lambda *arguments, **options: None)
    seeds = filter(loses_commits, SEEDS)
    assert any("an effect happens at most once" in dict(simulate(store, seed).broken) for seed in seeds)


@pytest.mark.parametrize(
    ("damage", "invariant"),
    [
        (without_the_epoch_check, "no stale write lands"),
        (without_the_start_mark, "an effect happens at most once"),
        (without_the_order_of_delivery, "a run stalls only for a true reason (diverged)"),
        (without_the_order_of_delivery, "every replay sees the same values"),
        (without_the_cursor, "no timer fires sooner than the code asks"),
        (without_event_deduplication, "no event is consumed twice"),
    ],
)
def test_an_engine_that_lacks_a_safeguard_is_caught(store, monkeypatch, damage, invariant):
    damage(monkeypatch)
    seeds = (seed for seed in SEEDS if changes_code(seed) == (damage is without_the_cursor))
    assert any(invariant in dict(simulate(store, seed).broken) for seed in seeds)
