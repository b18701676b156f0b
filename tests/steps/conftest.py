from contextlib import ExitStack

import pytest

from perdure import workflow
from perdure.testing import Simulator
from tests.steps.scripts import scripted


@pytest.fixture(params=[True, False], ids=["def", "async"])
def sync(request):
    return request.param


@pytest.fixture
def checkout():
    """Starts a run that reserves, awaits the given step and sends a receipt. Gives the simulator and the run."""
    reserve = scripted("idempotent", "reserved", name="reserve")
    receipt = scripted("at_most_once", "sent", name="receipt")

    def start(charge, **options):
        @workflow(**options)
        async def checkout() -> str:
            await reserve()
            payment = await charge(5)
            await receipt()
            return payment

        sim = stack.enter_context(Simulator([checkout], seed=1))
        return sim, sim.start(checkout())

    with ExitStack() as stack:
        yield start
