from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from perdure import Client
from tests.schedules.flows import nap_and_hold
from tests.support.waiting import eventually

MACHINES = [{"TZ": "Asia/Kolkata", "SKEW": "300"}, {"TZ": "America/Los_Angeles", "SKEW": "-300"}]


def test_workers_with_different_zones_and_clocks_tick_once_wake_on_time_and_take_nothing_over(url, workers, ledger):
    began = datetime.now(UTC).timestamp()
    with Client(url) as client:
        started = [
            workers.start("tests.schedules.flows", url, "--lease", 2, "--queue", "default", "--queue", n, env=env)
            for n, env in enumerate(MACHINES)
        ]
        runs = [client.start(nap_and_hold(), queue=str(n)) for n in range(len(MACHINES))]
        for run, worker in zip(runs, started, strict=True):
            slept, pid = run.result(60)
            assert 0.5 <= slept < 60
            assert pid == worker.pid
            assert [entry.attempts for entry in run.history()] == [0, 1]
        eventually(lambda: len(ledger.lines()) >= 3)
        for worker in started:
            assert worker.stop() == 0
            assert "Took over" not in worker.log()

        ticks = sorted(run.status().arguments["tick"] for run in client.list(workflow="every_second"))
        ticks = [datetime.fromisoformat(tick).timestamp() for tick in ticks]
        assert ticks == [ticks[0] + n for n in range(len(ticks))]
        assert began < ticks[0] < ticks[-1] < datetime.now(UTC).timestamp()
        done = [line["tick"] for line in ledger.lines()]
        assert len(done) == len(set(done))
        (daily,) = [each for each in client.schedules() if each.name == "daily"]
        assert f"{daily.next_at.astimezone(ZoneInfo('America/New_York')):%m-%d %H:%M}" == "02-29 12:00"
