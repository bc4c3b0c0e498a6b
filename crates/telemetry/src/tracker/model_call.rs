use std::time::SystemTime;

use agent_core::{Charge, ModelError, Reply, model::RetryNotice};
use opentelemetry::{Array, KeyValue, StringValue, Value, trace::SpanId};

use super::Output;
use crate::{
    names,
    span::{Span, Work},
};

/// A request to one model, with all its attempts.
pub(super) struct ModelCall {
    pub span: Span,
    model: String,
    attempt: u32,
}

impl ModelCall {
    pub(super) fn start(model: &str, parent: SpanId, at: SystemTime, output: &Output) -> Self {
        let name = format!("chat {}", output.text.name(model));
        let span = Span::new(Work::ModelCall, name, parent, at, output.model_labels(model));
        Self { span, model: model.to_owned(), attempt: 1 }
    }

    pub(super) fn retry(&mut self, retry: &RetryNotice, at: SystemTime, output: &Output) {
        let cause = KeyValue::new(names::ERROR_TYPE, names::model_failure(&retry.error));
        if let Some(metrics) = &output.metrics {
            metrics.retries.add(1, &[self.span.labels.clone(), vec![cause.clone()]].concat());
        }
        self.log_failure(&retry.error, at, output);
        let mut attributes = vec![cause, KeyValue::new("agent.retry.delay", retry.delay.as_secs_f64())];
        attributes.extend(retry.error.status.map(|status| names::count("http.response.status_code", status.into())));
        self.span.add_event("retry", at, attributes);
        self.span.set_count("agent.retry.count", retry.attempt.into());
        self.attempt = retry.attempt.saturating_add(1);
    }

    pub(super) fn fall_back(self, error: &ModelError, at: SystemTime, output: &Output) {
        if let Some(metrics) = &output.metrics {
            let cause = KeyValue::new(names::ERROR_TYPE, names::model_failure(error));
            metrics.fallbacks.add(1, &[self.span.labels.clone(), vec![cause]].concat());
        }
        self.fail(error, at, output);
    }

    pub(super) fn fail(mut self, error: &ModelError, at: SystemTime, output: &Output) {
        self.log_failure(error, at, output);
        if let Some(status) = error.status {
            self.span.set_count("http.response.status_code", status.into());
        }
        self.set_request_id(error.request_id.as_deref(), output);
        output.end(self.span, at, Some(names::model_failure(error)));
    }

    pub(super) fn reply(mut self, reply: &Reply, at: SystemTime, output: &Output) {
        let reason = serde_json::json!(reply.stop_reason);
        let reasons = reason.as_str().map(|reason| StringValue::from(output.text.name(reason)));
        self.span.set("gen_ai.response.finish_reasons", Value::Array(Array::String(Vec::from_iter(reasons))));
        self.span.set("gen_ai.response.id", output.text.name(&reply.id));
        self.span.set("gen_ai.response.model", output.text.name(&reply.model));
        let paid = Charge::new(reply.model.clone(), reply.usage.tokens, reply.cost);
        self.pay(&paid, reply.request_id.as_deref(), at, output);
    }

    /// Ends a call that has been paid for. An estimate is the mark of an attempt that broke off.
    pub(super) fn pay(mut self, charge: &Charge, request_id: Option<&str>, at: SystemTime, output: &Output) {
        self.span.set_usage(&charge.tokens, charge.cost);
        self.set_request_id(request_id, output);
        if let Some(log) = &output.log {
            log.api_request(charge, request_id, at.duration_since(self.span.start).unwrap_or_default(), at);
        }
        output.end(self.span, at, charge.estimated.then_some("broken"));
    }

    fn set_request_id(&mut self, id: Option<&str>, output: &Output) {
        if let Some(id) = id {
            self.span.set("agent.request.id", output.text.name(id));
        }
    }

    fn log_failure(&self, error: &ModelError, at: SystemTime, output: &Output) {
        if let Some(log) = &output.log {
            log.api_error(&self.model, error, self.attempt, at);
        }
    }
}
