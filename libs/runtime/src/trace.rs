//! Carries a trace across processes, as a W3C `traceparent`. Without an exporter these do nothing.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub(crate) const HEADER: &str = "traceparent";

/// The current span's `traceparent`; empty outside a trace.
pub fn current() -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(HEADER).unwrap_or_default()
}

/// Makes a new span part of the trace that `traceparent` came from.
pub fn continuing(traceparent: &str, span: Span) -> Span {
    let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
    // It fails only where no spans are exported.
    let _ = span.set_parent(
        TraceContextPropagator::new()
            .extract_with_context(&opentelemetry::Context::new(), &headers),
    );
    span
}
