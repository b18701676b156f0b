import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from perdure import Client, Done, RunStalled, Worker, receive, step, workflow
from tests.support.waiting import eventually

SECRET = "4111-1111"


@pytest.fixture
def configure(monkeypatch):
    """The global provider can be set only once in a process, so the way to it is patched."""

    def configure(**options):
        provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return exporter.get_finished_spans

    return configure


@step.idempotent
def reserve(card: str) -> str:
    with trace.get_tracer("shop").start_as_current_span("SELECT"):
        return card


@step.idempotent
async def label() -> str | None:
    return baggage.get_baggage("tenant")


@workflow
async def ship() -> str | None:
    return await label()


@workflow
async def order(card: str) -> str | None:
    await reserve(card)
    await receive("go")
    return await ship()


@step.at_most_once
def charge(card: str) -> None:
    raise OSError(card)


@step.at_most_once(reconcile=lambda card: Done(None))
def refund(card: str) -> None:
    raise OSError(card)


@workflow
async def pay(card: str) -> None:
    await refund(card)
    await charge(card)


@step.at_most_once
def email() -> int:
    return 1


@workflow
async def notify() -> int:
    return await email()


NAMES = ["SELECT", "run order", "run ship", "step label", "step reserve", "wait child", "wait receive"]


def test_a_trace_goes_on_across_a_wait_two_processes_and_a_child(sqlite_url, configure, workers, ledger):
    configure()
    with Client(sqlite_url) as client:
        token = context.attach(baggage.set_baggage("tenant", "acme"))
        with trace.get_tracer("shop").start_as_current_span("POST /orders") as request:
            run = client.start(order(SECRET))
        context.detach(token)
        first = workers.start("tests.telemetry.traced", sqlite_url)
        eventually(lambda: run.status().state == "waiting")
        assert first.stop() == 0
        run.send("go")
        second = workers.start("tests.telemetry.traced", sqlite_url)
        assert run.result(30) == "acme"
        assert second.stop() == 0

    starter = request.get_span_context()
    assert sorted(each["name"] for each in ledger.lines(trace=starter.trace_id)) == NAMES
    assert [each["name"] for each in ledger.lines() if each["parent"] != starter.span_id] == ["SELECT"]


def test_runs_started_outside_a_trace_get_one_each(sqlite_url, configure):
    finished = configure()
    with Client(sqlite_url) as client, Worker([order, ship], url=sqlite_url):
        for run in client.start_many([order(SECRET), order(SECRET)]):
            run.send("go", SECRET)
            run.result(10)

    traces = {}
    for span in finished():
        traces.setdefault(span.context.trace_id, {})[span.name] = span
        assert SECRET not in span.to_json()
    assert [sorted(spans) for spans in traces.values()] == [NAMES, NAMES]
    for spans in traces.values():
        assert spans["SELECT"].parent.span_id == spans["step reserve"].context.span_id


def test_an_error_is_told_by_its_type_alone(sqlite_url, configure):
    finished = configure()
    with Client(sqlite_url) as client, Worker([pay], url=sqlite_url), pytest.raises(RunStalled):
        (run := client.start(pay(SECRET), key=SECRET)).result(10)

    assert [(span.name, span.status.is_ok, span.attributes.get("error.type")) for span in finished()] == [
        ("step refund", False, "OSError"),
        ("reconcile refund", True, None),
        ("step charge", False, "OSError"),
        ("run pay", False, "outcome_unknown"),
    ]
    about = {"perdure.run_id": run.id, "perdure.workflow": "pay", "perdure.step": "charge", "perdure.attempt": 1}
    assert about.items() <= finished()[2].attributes.items()
    assert not any(SECRET in span.to_json() for span in finished())


def test_the_applications_sampler_decides(sqlite_url, configure):
    finished = configure(sampler=sampling.ParentBasedTraceIdRatio(0))
    with Client(sqlite_url) as client, Worker([notify], url=sqlite_url):
        client.start(notify()).result(10)
    assert finished() == ()


def test_a_broken_sampler_puts_no_step_in_doubt(sqlite_url, configure, caplog):
    class Broken(sampling.StaticSampler):
        def should_sample(self, *arguments, **options):
            raise ValueError

    configure(sampler=Broken(sampling.Decision.DROP))
    with Client(sqlite_url) as client, Worker([notify], url=sqlite_url):
        assert client.start(notify()).result(10) == 1
    assert caplog.text.count("OpenTelemetry raised") == 1


def test_without_a_provider_nothing_observes_the_engine(sqlite_url):
    with Worker([notify], url=sqlite_url) as worker:
        assert not worker.engine.observers


def test_what_is_not_used_is_not_imported(sqlite_url):
    script = f"""
import sys, perdure, perdure._cli
@perdure.workflow
async def one() -> int:
    return 1
assert perdure.run(one(), url={sqlite_url!r}) == 1
print({{"opentelemetry", "prometheus_client", "watchfiles", "http.server"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
