"""A body sees a step's error as it was stored, so that a replay takes the same branch."""

import socket
from decimal import Decimal

import httpx
import pytest
from pydantic import TypeAdapter, ValidationError

from perdure import RetryPolicy, RunStalled, sleep, step, workflow
from perdure.testing import Simulator


class Declined(Exception):
    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.code, self.reason = code, reason


class HoldsASocket(Exception):
    def __init__(self, connection):
        super().__init__("refused", connection)
        self.connection, self.status = connection, 503


def caught_on_both_passes(error):
    seen = []

    @step.idempotent(retry=RetryPolicy(1))
    def fail() -> None:
        raise error

    @workflow
    async def catch() -> None:
        try:
            await fail()
        except type(error) as caught:
            seen.append(caught)
        await sleep(3600)

    with Simulator([catch]) as sim:
        sim.start(catch()).result()
    assert len(seen) == 2
    assert error not in seen
    return seen


def test_an_error_with_its_own_init_keeps_its_class_and_fields():
    for error in caught_on_both_passes(Declined(402, reason={"short by": Decimal("1.10"), 1: (2, 3)})):
        assert (type(error), error.code, error.reason) == (Declined, 402, {"short by": Decimal("1.10"), 1: (2, 3)})
        assert str(error).startswith("402: ")


def test_a_cause_and_the_members_of_a_group_are_kept():
    group = ExceptionGroup("several", [Declined(1, reason="a"), FileNotFoundError(2, "gone", "x.txt")])
    group.__cause__ = KeyError("why")
    for error in caught_on_both_passes(group):
        declined, missing = error.exceptions
        assert (declined.reason, missing.errno, missing.filename) == ("a", 2, "x.txt")
        assert repr(error.__cause__) == "KeyError('why')"


def test_a_validation_error_can_be_caught_by_its_class():
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(dict[str, int]).validate_python({"amount": "much"})
    for error in caught_on_both_passes(raised.value):
        assert [(each["type"], each["loc"]) for each in error.errors()] == [("int_parsing", ("amount",))]


def test_reading_an_attribute_that_could_not_be_stored_explains_why_it_is_gone():
    with socket.socket() as connection:
        for error in caught_on_both_passes(HoldsASocket(connection)):
            assert error.status == 503
            with pytest.raises(AttributeError, match="held a socket"):
                _ = error.connection


def test_an_http_clients_error_keeps_its_class_and_message():
    request = httpx.Request("POST", "http://provider.invalid")
    raised = httpx.HTTPStatusError("402", request=request, response=httpx.Response(402, request=request))
    for error in caught_on_both_passes(raised):
        assert str(error) == "402"
        with pytest.raises(AttributeError, match="held a Response"):
            _ = error.response


@step.idempotent(retry=RetryPolicy(1))
def misbehave(how: str) -> str:
    if how == "socket":
        with socket.socket() as connection:
            raise HoldsASocket(connection)
    if how == "huge":
        raise Declined(1, reason="x" * 50_000_000)
    return "alive"


@workflow
async def misbehaving(how: str) -> str:
    return await misbehave(how)


def test_an_unwieldy_error_is_recorded_under_its_type_cut_to_size_and_the_worker_lives(serve):
    client = serve(misbehaving)
    for how, kind in (("socket", HoldsASocket), ("huge", Declined)):
        run = client.start(misbehaving(how))
        with pytest.raises(RunStalled) as stalled:
            run.result(30)
        assert isinstance(stalled.value.__cause__, kind)
        assert run.history()[0].error.type == kind.__name__
        assert len(repr((run.status(), run.history()))) < 200_000
    assert client.start(misbehaving("")).result(30) == "alive"
