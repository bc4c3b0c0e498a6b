use std::time::SystemTime;

use agent_core::{
    CallOutcome, CompactionReport, End, Event, EventKind, FallbackNotice, Id, ItemKind, ModelEvent, RequestInfo,
    ToolUse, TurnResult, compaction::CompactionTrigger, event::TurnInfo,
};
use indexmap::IndexMap;
use opentelemetry::{KeyValue, trace::SpanId};

use super::{Sinks, insert_bounded, model_call::ModelCall, sinks::UNFINISHED};
use crate::{
    names,
    span::{Operation, Span},
};

/// The open spans of one turn: the main conversation's, or a subagent's.
pub(super) struct Turn {
    span: Span,
    session: Option<Id>,
    model: String,
    /// The limit that the loop set on its last request.
    max_tokens: Option<u64>,
    request: Option<ModelCall>,
    /// The compaction's span, and the earliest time at which its next model call can have begun.
    compaction: Option<(Span, SystemTime)>,
    calls: IndexMap<String, Span>,
}

impl Turn {
    pub(super) fn start(agent: &str, parent: SpanId, at: SystemTime, sinks: &Sinks) -> Self {
        let agent = sinks.redactor.name(agent);
        let name = format!("invoke_agent {agent}");
        let labels = vec![KeyValue::new(names::OPERATION, "invoke_agent"), KeyValue::new("gen_ai.agent.name", agent)];
        let span = Span::new(Operation::Turn, name, parent, at, labels);
        Self {
            span,
            session: None,
            model: String::new(),
            max_tokens: None,
            request: None,
            compaction: None,
            calls: IndexMap::default(),
        }
    }

    /// The parent for a span that starts now.
    pub(super) fn innermost(&self) -> SpanId {
        self.compaction.as_ref().map_or(self.span.id, |(span, _)| span.id)
    }

    pub(super) fn span_of_call(&self, id: &str) -> Option<SpanId> {
        self.calls.get(id).map(|span| span.id)
    }

    pub(super) fn observe(&mut self, event: &Event, at: SystemTime, sinks: &Sinks) {
        match &event.kind {
            EventKind::TurnStarted(info) => self.describe(info, sinks),
            EventKind::Message(entry) if entry.kind == ItemKind::Prompt => {
                if let Some(prompt) = sinks.redactor.prompt(entry) {
                    self.span.set("agent.prompt", prompt);
                }
                if let Some(messages) = sinks.redactor.input_messages(entry) {
                    self.span.set("gen_ai.input.messages", messages);
                }
            }
            EventKind::RequestStarted(RequestInfo { model, max_tokens, .. }) => {
                self.max_tokens = *max_tokens;
                self.start_request(model, at, sinks);
            }
            EventKind::Model(event) => self.observe_model(event, at, sinks),
            EventKind::Reply(reply) => {
                if let Some(messages) = sinks.redactor.output_messages(reply) {
                    self.span.set("gen_ai.output.messages", messages);
                }
                let request = self.request.take();
                request.unwrap_or_else(|| self.side_call(&reply.model, at, sinks)).reply(reply, at, sinks);
            }
            EventKind::ToolStarted(call) => {
                let span = self.call_span(call, at, sinks).known_as(event.id);
                if let Some(evicted) = insert_bounded(&mut self.calls, call.id.clone(), span) {
                    sinks.end(evicted, at, Some(UNFINISHED));
                }
            }
            EventKind::ToolFinished(outcome) => self.end_call(outcome, at, sinks),
            EventKind::CompactionStarted(trigger) => self.start_compaction(*trigger, at, sinks),
            EventKind::CompactionEnded(CompactionReport { pre_tokens, post_tokens, .. }) => {
                if let Some((mut span, _)) = self.compaction.take() {
                    span.set_count("agent.compaction.pre_tokens", *pre_tokens);
                    span.set_count("agent.compaction.post_tokens", post_tokens.unwrap_or(*pre_tokens));
                    sinks.end(span, at, None);
                }
            }
            _ => {}
        }
    }

    pub(super) fn finish(mut self, result: &TurnResult, at: SystemTime, sinks: &Sinks) {
        if let End::ApiError(error) = &result.end
            && let Some(request) = self.request.take()
        {
            request.fail(error, at, sinks);
        }
        self.span.set_usage(&result.tokens, None);
        self.span.set_count("agent.turn.rounds", result.rounds.into());
        self.span.set("agent.turn.end", result.end.name());
        self.close(at, (!result.is_success()).then(|| result.end.name()), sinks);
    }

    /// Ends its span and all that is still open in it.
    pub(super) fn close(self, at: SystemTime, failure: Option<&'static str>, sinks: &Sinks) {
        let request = self.request.map(|request| request.span);
        for span in request.into_iter().chain(self.compaction.map(|(span, _)| span)).chain(self.calls.into_values()) {
            sinks.end(span, at, failure.or(Some(UNFINISHED)));
        }
        sinks.end(self.span, at, failure);
    }

    fn describe(&mut self, info: &TurnInfo, sinks: &Sinks) {
        self.model.clone_from(&info.model);
        self.span.set(names::PROVIDER, (sinks.providers)(&info.model));
        self.span.set(names::MODEL, sinks.redactor.name(&info.model));
        self.span.set(names::CONVERSATION, info.session_id.to_string());
        self.session = Some(info.session_id);
    }

    fn start_request(&mut self, model: &str, at: SystemTime, sinks: &Sinks) {
        self.end_unanswered_request("invalid_request", at, sinks);
        model.clone_into(&mut self.model);
        let mut request = self.model_call(model, at, sinks);
        if let Some(limit) = self.max_tokens {
            request.span.set_count("gen_ai.request.max_tokens", limit);
        }
        self.request = Some(request);
    }

    fn model_call(&self, model: &str, start: SystemTime, sinks: &Sinks) -> ModelCall {
        let mut call = ModelCall::start(model, self.innermost(), start, sinks);
        if let Some(session) = self.session {
            call.span.set(names::CONVERSATION, session.to_string());
        }
        call
    }

    /// Fails the open request. An error from which the loop recovers has no event, so the next event implies its type.
    fn end_unanswered_request(&mut self, failure: &'static str, at: SystemTime, sinks: &Sinks) {
        if let Some(request) = self.request.take() {
            sinks.end(request.span, at, Some(failure));
        }
    }

    fn observe_model(&mut self, event: &ModelEvent, at: SystemTime, sinks: &Sinks) {
        match event {
            ModelEvent::Charged(charge) if self.request.is_none() => {
                self.side_call(&charge.model, at, sinks).end_with_charge(charge, None, at, sinks);
                if let Some((_, since)) = &mut self.compaction {
                    *since = at;
                }
            }
            ModelEvent::Usage(_) => {
                if let Some(request) = &mut self.request {
                    request.chunk_arrived(at, sinks);
                }
            }
            ModelEvent::Retrying(retry) => match &mut self.request {
                Some(request) => request.retry(retry, at, sinks),
                None => self.side_call(&self.model, at, sinks).retry(retry, at, sinks),
            },
            ModelEvent::FellBack(FallbackNotice { from, to, error, .. }) => match self.request.take() {
                Some(request) => {
                    request.fall_back(error, at, sinks);
                    self.start_request(to, at, sinks);
                }
                None => self.side_call(from, at, sinks).fall_back(error, at, sinks),
            },
            _ => {}
        }
    }

    /// A call outside the main loop, such as a summary's, whose start has no event.
    fn side_call(&self, model: &str, at: SystemTime, sinks: &Sinks) -> ModelCall {
        self.model_call(model, self.compaction.as_ref().map_or(at, |(_, since)| *since), sinks)
    }

    fn start_compaction(&mut self, trigger: CompactionTrigger, at: SystemTime, sinks: &Sinks) {
        self.end_unanswered_request("prompt_too_long", at, sinks);
        let trigger = serde_json::json!(trigger).as_str().unwrap_or_default().to_owned();
        let labels = vec![KeyValue::new("agent.compaction.trigger", trigger)];
        let span = Span::new(Operation::Compaction, "compaction".to_owned(), self.span.id, at, labels);
        if let Some((evicted, _)) = self.compaction.replace((span, at)) {
            sinks.end(evicted, at, Some(UNFINISHED));
        }
    }

    fn call_span(&self, call: &ToolUse, at: SystemTime, sinks: &Sinks) -> Span {
        let tool = sinks.redactor.name(&call.name);
        let name = format!("execute_tool {tool}");
        let labels = vec![
            KeyValue::new(names::OPERATION, "execute_tool"),
            KeyValue::new("gen_ai.tool.type", if tool.starts_with("mcp__") { "extension" } else { "function" }),
            KeyValue::new("gen_ai.tool.name", tool),
        ];
        let mut span = Span::new(Operation::ToolCall, name, self.span.id, at, labels);
        span.set("gen_ai.tool.call.id", sinks.redactor.name(&call.id));
        if let Some(arguments) = sinks.redactor.arguments(call) {
            span.set("gen_ai.tool.call.arguments", arguments);
        }
        span
    }

    fn end_call(&mut self, outcome: &CallOutcome, at: SystemTime, sinks: &Sinks) {
        let started = self.calls.shift_remove(outcome.call.id.as_str());
        let mut span = started.unwrap_or_else(|| self.call_span(&outcome.call, at, sinks));
        if let Some(result) = sinks.redactor.result(&outcome.output) {
            span.set("gen_ai.tool.call.result", result);
        }
        // Results wait for their turn in call order, and a call that began while its reply streamed is announced late.
        let end = span.start.checked_add(outcome.duration).map_or(at, |end| end.min(at));
        span.start = end.checked_sub(outcome.duration).unwrap_or(span.start);
        sinks.end(span, end, names::tool_error_type(outcome));
    }
}
