import asyncio
from datetime import datetime, timedelta, timezone

import pytest

from perdure import RunFailed, now, receive, repeat, sleep, sleep_until, wait_until, workflow
from perdure.testing import Simulator
from tests.waits.helpers import DAY, HOUR, at, attempted, elapsed, read, times, write

SLEEPS = {
    "seconds": lambda: sleep(DAY),
    "timedelta": lambda: sleep(timedelta(days=1)),
    "asyncio": lambda: asyncio.sleep(DAY),
    "until": lambda: sleep_until(at(DAY)),
    "until_in_another_zone": lambda: sleep_until(at(DAY).astimezone(timezone(timedelta(hours=-7)))),
}


@pytest.mark.parametrize("wait", SLEEPS)
def test_a_sleeping_run_has_no_worker_and_wakes_on_time_whatever_happens_meanwhile(wait):
    @workflow
    async def flow() -> float:
        await SLEEPS[wait]()
        return elapsed(now())

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        sim.advance(HOUR)
        status = run.status()
        assert (status.state, status.worker, status.wake_at) == ("waiting", None, at(DAY))
        run.wake()
        run.send("unrelated")
        sim.advance(HOUR)
        sim.crash()
        sim.skip(HOUR)
        assert run.result() == DAY


def test_a_time_that_has_passed_is_no_wait():
    @workflow
    async def flow() -> float:
        await sleep(0)
        await sleep(-5)
        await sleep_until(at(-DAY))
        return elapsed(now())

    with Simulator([flow]) as sim:
        assert sim.start(flow()).result() == 0


def test_now_is_the_time_of_the_last_outcome_on_every_pass():
    @workflow
    async def flow() -> list[float]:
        seen = [now()]
        await read(takes=5)
        seen.append(now())
        await sleep(HOUR)
        seen.append(now())
        await sleep(HOUR)
        return [*map(elapsed, seen)]

    with Simulator([flow]) as sim:
        assert sim.start(flow()).result() == [0, 5, 5 + HOUR]


def test_a_delayed_start_is_not_brought_forward_by_an_event():
    @workflow
    async def flow() -> int:
        await read()
        return await receive("go", int)

    with Simulator([flow]) as sim:
        run = sim.start(flow(), delay=HOUR)
        run.send("go", 1)
        run.wake()
        assert (run.result(), times(sim, "read")) == (1, [HOUR])


@pytest.mark.parametrize(
    ("wait", "named"),
    [
        (lambda: sleep_until(datetime(2030, 1, 1)), "time ?zone"),
        (lambda: sleep(float("nan")), "sleep"),
        (lambda: sleep("5"), "timedelta"),
        (lambda: repeat(write(), every=0), "every"),
        (lambda: repeat(write(), every=-1), "every"),
        (lambda: repeat(write(), every=1, expires_after=0), "expires_after"),
        (lambda: repeat(write(), every=1, start_at=datetime(2030, 1, 1)), "start_at"),
        (lambda: repeat(write(), every=1, on_error="ignore"), "on_error"),
        (lambda: repeat(write, every=1), r"write\("),
        (lambda: wait_until(read(), every=0), "every"),
        (lambda: receive(""), "name"),
    ],
)
def test_a_bad_argument_to_a_wait_fails_the_run_at_once_and_names_the_cause(wait, named):
    @workflow
    async def flow() -> None:
        await wait()

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        with pytest.raises(RunFailed, match=named):
            run.result(timeout=0)
        assert (attempted(sim), run.history()) == ([], [])
