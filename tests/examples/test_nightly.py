import pytest

from examples import nightly
from perdure import GroupCounts
from perdure.testing import Simulator
from tests.waits.helpers import DAY


@pytest.fixture
def db(monkeypatch):
    monkeypatch.setattr(nightly, "PAGE", 4)
    with nightly.shop() as connection:
        connection.execute("delete from accounts where id > 10")
        yield connection


@pytest.fixture
def sim(db):
    with Simulator([nightly.statement], schedules=[nightly.every_night], resources=[db]) as simulator:
        yield simulator


def statements(db):
    return db.execute("select day, count(*) from statements group by day order by day").fetchall()


def test_each_night_writes_a_statement_for_each_account(sim, db):
    sim.advance(DAY)
    db.execute("insert into accounts values (11, 1, 1), (12, 1, 1)")
    sim.advance(DAY)
    assert statements(db) == [("2026-01-01", 10), ("2026-01-02", 12)]


def test_after_a_week_away_the_last_three_nights_are_caught_up(sim, db):
    sim.skip(7 * DAY)
    sim.run_until_idle()
    assert statements(db) == [("2026-01-05", 10), ("2026-01-06", 10), ("2026-01-07", 10)]


def test_a_bad_row_is_counted_and_holds_up_no_other(sim, db):
    db.execute(
        "create trigger bad before insert on statements when new.account = 3 begin select raise(abort, 'bad'); end"
    )
    run = sim.client.trigger_schedule(nightly.every_night)
    assert run.result() == GroupCounts(completed=9, failed=1, cancelled=0)
