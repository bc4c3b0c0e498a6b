use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry_sdk::trace::SpanData;

use crate::{
    compat::Log,
    export::Queue,
    metrics::Metrics,
    names,
    redactor::Redactor,
    settings::{Providers, Servers, Trace},
    span::Span,
};

/// The `error.type` of an operation whose end was never reported.
pub(super) const UNFINISHED: &str = "unfinished";

/// Where finished spans, metrics and log records go.
pub(crate) struct Sinks {
    pub traces: Option<(Queue<SpanData>, Trace)>,
    pub metrics: Option<Metrics>,
    pub log: Option<Log>,
    pub redactor: Redactor,
    pub providers: Providers,
    pub servers: Servers,
}

impl Sinks {
    pub(super) fn end(&self, mut span: Span, at: SystemTime, failure: Option<&'static str>) {
        span.labels.extend(failure.map(|failure| KeyValue::new(names::ERROR_TYPE, failure)));
        if let Some(metrics) = &self.metrics {
            metrics.record_duration(span.operation, at.duration_since(span.start).unwrap_or_default(), &span.labels);
        }
        if let Some((queue, trace)) = &self.traces {
            queue.push(span.into_data(trace, at, failure));
        }
    }

    pub(super) fn model_labels(&self, model: &str) -> Vec<KeyValue> {
        let mut labels = vec![
            KeyValue::new(names::OPERATION, "chat"),
            KeyValue::new(names::PROVIDER, (self.providers)(model)),
            KeyValue::new(names::MODEL, self.redactor.name(model)),
        ];
        if let Some(url) = (self.servers)(model) {
            let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            labels.extend([KeyValue::new("server.address", host.to_owned()), names::count("server.port", port.into())]);
        }
        labels
    }
}
