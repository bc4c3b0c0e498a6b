use std::time::{Duration, SystemTime};

use agent_core::{CallOutcome, Charge, Event, EventKind, Id, ItemKind, ModelError};
use opentelemetry::{
    KeyValue, Value,
    logs::{AnyValue, LogRecord, Logger, LoggerProvider},
};
use opentelemetry_sdk::logs::{SdkLogRecord, SdkLogger, SdkLoggerProvider};

use super::{decision, session_of};
use crate::{
    export::Queue,
    names::{self, count},
    redactor::Redactor,
    settings::Compat,
    span::time_of,
};

const PREFIX: &str = "claude_code.";

/// The events, as log records.
pub(crate) struct Log {
    queue: Queue<SdkLogRecord>,
    /// Only makes empty records.
    logger: SdkLogger,
    common: Vec<KeyValue>,
    session: Option<Id>,
    prompt: Option<Id>,
    redactor: Redactor,
}

impl Log {
    pub(crate) fn new(queue: Queue<SdkLogRecord>, compat: &Compat, redactor: Redactor) -> Self {
        let logger = SdkLoggerProvider::builder().build().logger_with_scope(names::scope());
        Self { queue, logger, common: compat.attributes.clone(), session: None, prompt: None, redactor }
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        self.session = session_of(event).or(self.session);
        match &event.kind {
            EventKind::Message(entry) if entry.kind == ItemKind::Prompt && event.parent_call.is_none() => {
                self.prompt = Some(event.id);
                let mut attributes = vec![count("prompt_length", entry.message.text().chars().count() as u64)];
                attributes.extend(self.redactor.prompt(entry).map(|prompt| KeyValue::new("prompt", prompt)));
                self.write("claude_code.user_prompt", time_of(event), attributes);
            }
            EventKind::ToolFinished(outcome) => self.record_tool_call(outcome, time_of(event)),
            _ => {}
        }
    }

    pub(crate) fn api_request(&self, charge: &Charge, request_id: Option<&str>, duration: Duration, at: SystemTime) {
        let mut attributes = vec![
            KeyValue::new("model", self.redactor.name(&charge.model)),
            duration_ms(duration),
            count("input_tokens", charge.tokens.input),
            count("output_tokens", charge.tokens.output),
            count("cache_read_tokens", charge.tokens.cache_read),
            count("cache_creation_tokens", charge.tokens.cache_write()),
        ];
        attributes.extend(charge.cost.map(|cost| KeyValue::new("cost_usd", cost.dollars())));
        attributes.extend(request_id.map(|id| KeyValue::new("request_id", self.redactor.name(id))));
        self.write("claude_code.api_request", at, attributes);
    }

    pub(crate) fn api_error(&self, model: &str, error: &ModelError, attempt: u32, at: SystemTime) {
        let mut attributes = vec![
            KeyValue::new("model", self.redactor.name(model)),
            KeyValue::new("error", names::model_error_type(error)),
            count("attempt", attempt.into()),
        ];
        attributes.extend(error.status.map(|status| count("status_code", status.into())));
        self.write("claude_code.api_error", at, attributes);
    }

    fn record_tool_call(&self, outcome: &CallOutcome, at: SystemTime) {
        let mut attributes = vec![
            KeyValue::new("tool_name", self.redactor.name(&outcome.call.name)),
            KeyValue::new("tool_use_id", self.redactor.name(&outcome.call.id)),
        ];
        self.write("claude_code.tool_decision", at, [attributes.as_slice(), &decision(outcome)].concat());
        if outcome.denial.is_none() {
            let success = KeyValue::new("success", (!outcome.output.is_error).to_string());
            attributes.extend([success, duration_ms(outcome.duration)]);
            attributes.extend(self.redactor.arguments(&outcome.call).map(|input| KeyValue::new("tool_input", input)));
            self.write("claude_code.tool_result", at, attributes);
        }
    }

    fn write(&self, name: &'static str, at: SystemTime, attributes: Vec<KeyValue>) {
        let mut record = self.logger.create_log_record();
        record.set_event_name(name);
        record.set_body(name.into());
        record.set_timestamp(at);
        record.set_observed_timestamp(at);
        record.add_attribute("event.name", name.trim_start_matches(PREFIX));
        let ids = [("session.id", self.session), ("prompt.id", self.prompt)];
        record.add_attributes(ids.into_iter().filter_map(|(key, id)| Some((key, id?.to_string()))));
        for KeyValue { key, value, .. } in self.common.iter().cloned().chain(attributes) {
            let value = match value {
                Value::I64(number) => AnyValue::Int(number),
                Value::F64(number) => AnyValue::Double(number),
                other => other.to_string().into(),
            };
            record.add_attribute(key, value);
        }
        self.queue.push(record);
    }
}

fn duration_ms(duration: Duration) -> KeyValue {
    count("duration_ms", duration.as_millis().try_into().unwrap_or(u64::MAX))
}
