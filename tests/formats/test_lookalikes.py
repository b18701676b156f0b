"""Format 1 had no tags, so a dict that it stored with the key `$perdure` is the user's."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from perdure import Client, Worker, context, workflow
from perdure._store.queries import statements
from perdure.testing import Simulator
from tests.formats import dumps
from tests.formats.flows_1 import World
from tests.formats.large import unmigrated
from tests.formats.lookalikes_1 import DECIMAL, KEY, VALUE, passing, returning


@pytest.fixture
def old(url):
    dumps.load(dumps.path_of(1, url).read_text(encoding="utf-8"), url)
    unmigrated(url, *statements(Path(__file__).with_name("lookalikes_1.sql").read_text(encoding="utf-8")))
    return url


def test_they_are_shown_and_replayed_whole_and_a_writer_keeps_its_key(old):
    world, kept = World(mended=True), {"of the body": VALUE, "of the step": VALUE}
    with Client(old) as client:
        run = client.start(passing(VALUE, True), key="lookalikes")
        assert (run.status().arguments["value"], run.status().context) == (VALUE, kept)
        assert (run.history()[0].arguments, run.history()[0].result) == ({"value": VALUE}, VALUE)
        assert [child.result() for child in client.list(workflow="returning")] == [VALUE] * 3
        with Worker([passing, returning], url=old, lifespan=nullcontext(world)):
            assert run.result(timeout=30) == [VALUE] * 11
        assert run.status().context == kept
    assert world.effects == [(KEY, VALUE)]


def test_a_context_may_have_that_key_itself():
    @workflow
    async def flow() -> None:
        context.update(DECIMAL)

    with Simulator([flow]) as sim:
        run = sim.start(flow())
        run.result()
        assert run.status().context == DECIMAL


@pytest.mark.parametrize(
    ("table", "column", "kind", "around"),
    [
        ("messages", "body", "late", lambda text: [1, 1, 1, "ok", text, None, None]),
        ("messages", "body", "checkpoint", lambda text: [1, 1, 1, "ok", text, None, None]),
        ("messages", "body", "joined", lambda text: ["completed", text]),
        ("calls", "detail", "step", lambda text: [1, "keyed", "key", None, None, None, [], {"late": [1, text]}]),
        ("calls", "detail", "group", lambda text: [1, None, None, None, None, None, [], {"cursor": text}]),
        ("schedules", "definition", None, lambda text: {"input": text}),
    ],
)
def test_one_that_lies_inside_a_record_of_the_engines_is_escaped_too(old, table, column, kind, around):
    text = json.dumps(VALUE)
    stored = json.dumps(around(text), separators=(",", ":"))
    only = f"where kind = '{kind}'" if kind else ""
    if table == "messages":
        unmigrated(old, f"update perdure.messages set kind = '{kind}'")
    unmigrated(old, f"update perdure.{table} set {column} = '{stored}' {only}")
    with Client(old):
        (migrated,), *_ = unmigrated(old, f"select {column} from perdure.{table} {only}")
    assert json.loads(migrated) == around(text.replace('"$perdure', r'"\u0024perdure'))
