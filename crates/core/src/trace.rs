use std::sync::Arc;

use crate::Id;

/// A place in a distributed trace. Commands and servers are given it, so that their spans join the run's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    trace_id: u128,
    span_id: u64,
    state: Arc<str>,
}

impl TraceContext {
    /// This span of a sampled trace. `state` is the W3C `tracestate`, and may be empty.
    pub fn new(trace_id: u128, span_id: u64, state: &str) -> Self {
        Self { trace_id, span_id, state: state.into() }
    }

    /// The id of the span of a tool call or a hook, from that of its `ToolStarted` event or its run. So the work knows
    /// its span without waiting for whoever makes spans of events.
    pub fn span_id_of(id: Id) -> u64 {
        let (high, low) = id.halves();
        (high ^ low).max(1)
    }

    /// The context within the tool call or hook of this id.
    #[must_use]
    pub fn within(&self, id: Id) -> Self {
        Self { span_id: Self::span_id_of(id), ..self.clone() }
    }

    /// The W3C `traceparent`.
    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace_id, self.span_id)
    }

    /// `traceparent`, and `tracestate` if there is one, each with its value.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        let state = (!self.state.is_empty()).then(|| ("tracestate", self.state.to_string()));
        std::iter::once(("traceparent", self.traceparent())).chain(state)
    }
}
