import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.chaos import flows
from tests.chaos.judge import judge_all, overtaken_by_late_result
from tests.chaos.witness import Line
from tests.support.processes import ROOT
from tests.support.services import missing


@pytest.mark.timeout(300)
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_short_campaign_breaks_no_promise(store):
    options = f"--store {store} --runs 300 --kills 6 --lease 0.5 --seconds 200".split()
    done = subprocess.run([sys.executable, "-m", "tests.chaos", *options], cwd=ROOT, capture_output=True, text=True)
    if "was not found" in done.stderr:
        missing(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{store}: 300 runs, 6 kills" in done.stdout
    assert "completed: 300\n" in done.stdout


def honest():
    """What the ledger holds after two orders, of which one lost a worker in its charge."""
    assert (flows.plan(0), flows.plan(19)) == (("reserve", "charge", "notify"), ("notify", "book", "ship"))
    return {
        "results": {0: ["start", "1.1", "2.2", "2.1"], 19: ["start", "1.1", "1.1", "1.1"]},
        "lines": {
            0: [
                Line("reserve", "1.1", "start", None),
                Line("charge", "1.1", "1.1", "key"),
                Line("charge", "2.2", "1.1", "key"),
                Line("notify", "2.1", "2.2", None),
            ],
            19: [
                Line("notify", "1.1", "start", None),
                Line("book", "1.1", "1.1", None),
                Line("ship", "1.1", "1.1", None),
            ],
        },
        "shipments": [(19, "1.1")],
        "bookings": [(19, "1.1")],
        "counters": [(0, 0), (3, 1)],
        "overtaken": lambda n, name, number: False,
    }


@pytest.mark.parametrize(
    ("tamper", "verdict"),
    [
        (lambda seen: seen["lines"][0].append(Line("reserve", "2.2", "start", None)), "ran again"),
        (lambda seen: seen["lines"][0].insert(0, Line("reserve", "2.1", "start", None)), "one attempt twice"),
        (lambda seen: seen["lines"][0].insert(0, Line("notify", "1.0", "2.2", None)), "more than once"),
        (lambda seen: seen["lines"][0].append(Line("charge", "1.0", "1.1", "other")), "more than one key"),
        (lambda seen: seen["lines"][0].append(Line("charge", "1.0", "9.9", "key")), "more than one payload"),
        (lambda seen: seen["lines"][19].append(Line("charge", "1.1", "1.1", "key")), "share the key"),
        (lambda seen: seen["lines"][0].pop(), "no attempt gave"),
        (lambda seen: seen["shipments"].append((19, "2.2")), "left the effects"),
        (lambda seen: seen["bookings"].clear(), "left the effects"),
        (lambda seen: seen["counters"].append((3, 2)), "the counters stand"),
    ],
)
def test_the_judge_notices_each_broken_promise(tamper, verdict):
    seen = honest()
    assert list(judge_all(**seen)) == []
    tamper(seen)
    (broken,) = judge_all(**seen)
    assert verdict in broken


@pytest.mark.parametrize(
    ("settled_by", "last_number", "last_end", "excused"),
    [
        ("late result", 3, "lost", True),
        (None, 3, "lost", False),
        ("late result", 2, "lost", False),
        ("late result", 3, "ok", False),
    ],
)
def test_a_further_attempt_is_excused_only_if_a_late_result_overtook_it(settled_by, last_number, last_end, excused):
    log = [SimpleNamespace(number=last_number, end=last_end)]
    history = [SimpleNamespace(name="charge", kind="step", attempt_log=log, details={"settled_by": settled_by})]
    seen = honest()
    seen["lines"][0].append(Line("charge", "3.3", "1.1", "key"))
    seen["overtaken"] = lambda n, name, number: overtaken_by_late_result(history, name, number)
    assert (not list(judge_all(**seen))) == excused
