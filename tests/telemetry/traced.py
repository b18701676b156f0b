"""An application that sets up OpenTelemetry in the usual way, and exports to the ledger."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from tests.support import ledger
from tests.telemetry.test_spans import order, ship  # noqa: F401


class ToLedger(SpanExporter):
    def export(self, spans):
        for span in spans:
            ledger.add(name=span.name, trace=span.context.trace_id, parent=span.parent.span_id)
        return SpanExportResult.SUCCESS


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ToLedger()))
trace.set_tracer_provider(provider)
