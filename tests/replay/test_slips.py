"""What people write by mistake, or by habit from elsewhere, works or says how to mend it."""

from __future__ import annotations

import functools
from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from perdure import Fail, RunFailed, UsageError, Worker, step, workflow
from perdure.testing import Simulator
from tests.waits.helpers import attempted, write


@dataclass
class Quote:
    cents: int


@step.idempotent
async def is_approved(given: bool = False) -> bool:
    return False


@pytest.mark.filterwarnings("ignore:.*never awaited")
@pytest.mark.parametrize(
    "use", [bool, lambda call: call != "no", lambda call: f"{call}", lambda call: is_approved(call)]
)
def test_a_forgotten_await_fails_before_the_write_that_it_guards(use):
    @workflow
    async def flow() -> None:
        if use(is_approved()):
            await write()

    with Simulator([flow]) as sim:
        with pytest.raises(RunFailed, match=r"is_approved\(...\) is a call.*Put `await` before it"):
            sim.start(flow()).result()
        assert attempted(sim) == []


def test_fail_in_a_step_is_not_retried_and_fails_the_run():
    @step.idempotent
    async def validate() -> None:
        raise Fail("no such customer")

    @workflow
    async def flow() -> None:
        await validate()

    with Simulator([flow]) as sim:
        with pytest.raises(RunFailed, match="no such customer"):
            sim.start(flow()).result()
        assert attempted(sim) == ["validate"]


def test_a_wrapped_workflow_and_a_partial_step_keep_their_annotations():
    def logged(fn):
        return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))

    def price(each: int, count: int) -> Quote:
        return Quote(each * count)

    quote = step.idempotent(name="quote")(functools.partial(price, 3))

    @workflow
    @logged
    async def flow(count: int) -> Quote:
        return await quote(count)

    with Simulator([flow]) as sim:
        assert sim.start(flow(2)).result() == Quote(6)


def test_a_lifespan_that_wants_an_app_is_explained(sqlite_url):
    @workflow
    async def flow() -> None: ...

    with (
        pytest.raises(UsageError, match="no arguments"),
        Worker([flow], url=sqlite_url, lifespan=lambda app: nullcontext()),
    ):
        pass
