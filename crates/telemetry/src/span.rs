use std::time::SystemTime;

use agent_core::{Id, Money, Tokens, TraceContext};
use opentelemetry::{
    KeyValue, Value,
    trace::{Event, SpanId, SpanKind, Status},
};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SpanData, SpanEvents, SpanLinks};

use crate::{names, settings::Trace};

const MAX_EVENTS: usize = 128;

pub(crate) fn time_of(event: &agent_core::Event) -> SystemTime {
    SystemTime::try_from(event.at).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// What a span times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Run,
    Turn,
    ModelCall,
    ToolCall,
    Hook,
    Compaction,
}

/// A span that has started and not yet ended.
pub(crate) struct Span {
    pub id: SpanId,
    pub operation: Operation,
    pub start: SystemTime,
    /// The low-cardinality attributes, which the span's metrics carry too.
    pub labels: Vec<KeyValue>,
    parent: SpanId,
    name: String,
    details: Vec<KeyValue>,
    events: SpanEvents,
}

impl Span {
    pub(crate) fn new(
        operation: Operation,
        name: String,
        parent: SpanId,
        start: SystemTime,
        labels: Vec<KeyValue>,
    ) -> Self {
        let id = RandomIdGenerator::default().new_span_id();
        Self { id, operation, start, labels, parent, name, details: Vec::new(), events: SpanEvents::default() }
    }

    /// Takes the id that the tool call or hook gives to its commands and servers as their parent's.
    pub(crate) fn known_as(self, id: Id) -> Self {
        Self { id: TraceContext::span_id_of(id).into(), ..self }
    }

    /// Sets an attribute of the span alone. The last value holds.
    pub(crate) fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.put(KeyValue::new(key, value));
    }

    pub(crate) fn set_count(&mut self, key: &'static str, count: u64) {
        self.put(names::count(key, count));
    }

    pub(crate) fn set_usage(&mut self, tokens: &Tokens, cost: Option<Money>) {
        // The conventions count cached tokens as input, which the Messages API does not.
        self.set_count("gen_ai.usage.input_tokens", tokens.prompt());
        self.set_count("gen_ai.usage.output_tokens", tokens.output);
        self.set_count("gen_ai.usage.cache_read.input_tokens", tokens.cache_read);
        self.set_count("gen_ai.usage.cache_write.input_tokens", tokens.cache_write());
        // Its earlier name, which many backends still read.
        self.set_count("gen_ai.usage.cache_creation.input_tokens", tokens.cache_write());
        if let Some(cost) = cost {
            self.set("agent.cost.usd", cost.dollars());
        }
    }

    pub(crate) fn add_event(&mut self, name: &'static str, at: SystemTime, attributes: Vec<KeyValue>) {
        if self.events.events.len() < MAX_EVENTS {
            self.events.events.push(Event::new(name, at, attributes, 0));
        } else {
            self.events.dropped_count = self.events.dropped_count.saturating_add(1);
        }
    }

    pub(crate) fn into_data(self, trace: &Trace, end: SystemTime, failure: Option<&'static str>) -> SpanData {
        SpanData {
            span_context: trace.context_of(self.id),
            parent_span_id: self.parent,
            parent_span_is_remote: self.operation == Operation::Run && self.parent != SpanId::INVALID,
            span_kind: if self.operation == Operation::ModelCall { SpanKind::Client } else { SpanKind::Internal },
            name: self.name.into(),
            start_time: self.start,
            // The clock may have been set back.
            end_time: end.max(self.start),
            attributes: [self.labels, self.details].concat(),
            dropped_attributes_count: 0,
            events: self.events,
            links: SpanLinks::default(),
            status: failure.map_or(Status::Unset, Status::error),
            instrumentation_scope: names::scope(),
        }
    }

    fn put(&mut self, attribute: KeyValue) {
        self.details.retain(|other| other.key != attribute.key);
        self.details.push(attribute);
    }
}
