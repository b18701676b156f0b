"""The pytest plugin, which is loaded wherever Perdure is installed."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from perdure.testing._simulator import Simulator
from perdure.testing._trace import printed

_SIMULATORS = pytest.StashKey[list[Simulator]]()


@pytest.fixture
def simulator(request: pytest.FixtureRequest) -> Iterator[Callable[..., Simulator]]:
    """Makes a `perdure.testing.Simulator`, which is closed after the test. If the test fails, its trace is shown."""
    made = request.node.stash.setdefault(_SIMULATORS, [])
    with ExitStack() as stack:

        def make(*args: Any, **options: Any) -> Simulator:
            made.append(sim := stack.enter_context(Simulator(*args, **options)))
            return sim

        yield make
    made.clear()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        report.sections += [("Perdure trace", printed(sim.trace)) for sim in item.stash.get(_SIMULATORS, [])]
