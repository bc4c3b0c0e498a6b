use std::time::SystemTime;

use agent_core::{Charge, ModelError, Reply, model::RetryNotice};
use opentelemetry::{Array, KeyValue, StringValue, Value, trace::SpanId};

use super::Sinks;
use crate::{
    names,
    span::{Operation, Span},
};

/// A request to one model, with all its attempts.
pub(super) struct ModelCall {
    pub span: Span,
    model: String,
    attempt: u32,
    /// When the current attempt was sent, until its first chunk arrives.
    waiting_since: Option<SystemTime>,
}

impl ModelCall {
    pub(super) fn start(model: &str, parent: SpanId, at: SystemTime, sinks: &Sinks) -> Self {
        let name = format!("chat {}", sinks.redactor.name(model));
        let span = Span::new(Operation::ModelCall, name, parent, at, sinks.model_labels(model));
        Self { span, model: model.to_owned(), attempt: 1, waiting_since: Some(at) }
    }

    pub(super) fn chunk_arrived(&mut self, at: SystemTime, sinks: &Sinks) {
        let Some(since) = self.waiting_since.take() else { return };
        let wait = at.duration_since(since).unwrap_or_default().as_secs_f64();
        self.span.set("gen_ai.response.time_to_first_chunk", wait);
        if let Some(metrics) = &sinks.metrics {
            metrics.first_chunk.record(wait, &self.span.labels);
        }
    }

    pub(super) fn retry(&mut self, retry: &RetryNotice, at: SystemTime, sinks: &Sinks) {
        let cause = KeyValue::new(names::ERROR_TYPE, names::model_error_type(&retry.error));
        if let Some(metrics) = &sinks.metrics {
            metrics.retries.add(1, &[self.span.labels.clone(), vec![cause.clone()]].concat());
        }
        self.log_failure(&retry.error, at, sinks);
        let mut attributes = vec![cause, KeyValue::new("agent.retry.delay", retry.delay.as_secs_f64())];
        attributes.extend(retry.error.status.map(|status| names::count("http.response.status_code", status.into())));
        self.span.add_event("retry", at, attributes);
        self.span.set_count("agent.retry.count", retry.attempt.into());
        self.attempt = retry.attempt.saturating_add(1);
        self.waiting_since = at.checked_add(retry.delay);
    }

    pub(super) fn fall_back(self, error: &ModelError, at: SystemTime, sinks: &Sinks) {
        if let Some(metrics) = &sinks.metrics {
            let cause = KeyValue::new(names::ERROR_TYPE, names::model_error_type(error));
            metrics.fallbacks.add(1, &[self.span.labels.clone(), vec![cause]].concat());
        }
        self.fail(error, at, sinks);
    }

    pub(super) fn fail(mut self, error: &ModelError, at: SystemTime, sinks: &Sinks) {
        self.log_failure(error, at, sinks);
        if let Some(status) = error.status {
            self.span.set_count("http.response.status_code", status.into());
        }
        self.set_request_id(error.request_id.as_deref(), sinks);
        sinks.end(self.span, at, Some(names::model_error_type(error)));
    }

    pub(super) fn reply(mut self, reply: &Reply, at: SystemTime, sinks: &Sinks) {
        let reasons = sinks.redactor.stop_reason(reply).map(StringValue::from);
        self.span.set("gen_ai.response.finish_reasons", Value::Array(Array::String(Vec::from_iter(reasons))));
        self.span.set("gen_ai.response.id", sinks.redactor.name(&reply.id));
        if let Some(messages) = sinks.redactor.output_messages(reply) {
            self.span.set("gen_ai.output.messages", messages);
        }
        let paid = Charge::new(reply.model.clone(), reply.usage.tokens, reply.cost);
        self.end_with_charge(&paid, reply.request_id.as_deref(), at, sinks);
    }

    /// Ends the call with its usage and cost. An estimated charge means that the attempt broke off.
    pub(super) fn end_with_charge(mut self, charge: &Charge, request_id: Option<&str>, at: SystemTime, sinks: &Sinks) {
        self.span.labels.push(KeyValue::new(names::RESPONSE_MODEL, sinks.redactor.name(&charge.model)));
        self.span.set_usage(&charge.tokens, charge.cost);
        self.set_request_id(request_id, sinks);
        if let Some(log) = &sinks.log {
            log.api_request(charge, request_id, at.duration_since(self.span.start).unwrap_or_default(), at);
        }
        sinks.end(self.span, at, charge.estimated.then_some("broken"));
    }

    fn set_request_id(&mut self, id: Option<&str>, sinks: &Sinks) {
        if let Some(id) = id {
            self.span.set("agent.request.id", sinks.redactor.name(id));
        }
    }

    fn log_failure(&self, error: &ModelError, at: SystemTime, sinks: &Sinks) {
        if let Some(log) = &sinks.log {
            log.api_error(&self.model, error, self.attempt, at);
        }
    }
}
