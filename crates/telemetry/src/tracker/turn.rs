use std::time::SystemTime;

use agent_core::{
    CallOutcome, CompactionReport, End, EventKind, FallbackNotice, ItemKind, ModelEvent, RequestInfo, ToolUse,
    TurnResult, compaction::CompactionTrigger, event::TurnInfo,
};
use opentelemetry::{KeyValue, trace::SpanId};

use super::{Output, model_call::ModelCall, open::Open, output::UNFINISHED};
use crate::{
    names,
    span::{Span, Work},
};

/// The open spans of one turn: the main conversation's, or a subagent's.
pub(super) struct Turn {
    span: Span,
    model: String,
    request: Option<ModelCall>,
    /// With the time at which its next model call can have begun.
    compaction: Option<(Span, SystemTime)>,
    calls: Open<String, Span>,
}

impl Turn {
    pub(super) fn start(agent: &str, parent: SpanId, at: SystemTime, output: &Output) -> Self {
        let agent = output.text.name(agent);
        let name = format!("invoke_agent {agent}");
        let labels = vec![KeyValue::new(names::OPERATION, "invoke_agent"), KeyValue::new("gen_ai.agent.name", agent)];
        let span = Span::new(Work::Turn, name, parent, at, labels);
        Self { span, model: String::new(), request: None, compaction: None, calls: Open::default() }
    }

    /// The parent of what begins now.
    pub(super) fn innermost(&self) -> SpanId {
        self.compaction.as_ref().map_or(self.span.id, |(span, _)| span.id)
    }

    pub(super) fn span_of_call(&self, id: &str) -> Option<SpanId> {
        self.calls.get(id).map(|span| span.id)
    }

    pub(super) fn see(&mut self, event: &EventKind, at: SystemTime, output: &Output) {
        match event {
            EventKind::TurnStarted(info) => self.describe(info, output),
            EventKind::Message(entry) if entry.kind == ItemKind::Prompt => {
                if let Some(prompt) = output.text.prompt(entry) {
                    self.span.set("agent.prompt", prompt);
                }
            }
            EventKind::RequestStarted(RequestInfo { model, .. }) => self.start_request(model, at, output),
            EventKind::Model(event) => self.see_model(event, at, output),
            EventKind::Reply(reply) => {
                let request = self.request.take();
                request.unwrap_or_else(|| self.side_call(&reply.model, at, output)).reply(reply, at, output);
            }
            EventKind::ToolStarted(call) => {
                let span = self.call_span(call, at, output);
                if let Some(displaced) = self.calls.insert(call.id.clone(), span) {
                    output.end(displaced, at, Some(UNFINISHED));
                }
            }
            EventKind::ToolFinished(outcome) => self.end_call(outcome, at, output),
            EventKind::CompactionStarted(trigger) => self.start_compaction(*trigger, at, output),
            EventKind::CompactionEnded(CompactionReport { pre_tokens, post_tokens, .. }) => {
                if let Some((mut span, _)) = self.compaction.take() {
                    span.set_count("agent.compaction.pre_tokens", *pre_tokens);
                    span.set_count("agent.compaction.post_tokens", post_tokens.unwrap_or(*pre_tokens));
                    output.end(span, at, None);
                }
            }
            _ => {}
        }
    }

    pub(super) fn finish(mut self, result: &TurnResult, at: SystemTime, output: &Output) {
        if let End::ApiError(error) = &result.end
            && let Some(request) = self.request.take()
        {
            request.fail(error, at, output);
        }
        self.span.set_usage(&result.tokens, None);
        self.span.set_count("agent.turn.rounds", result.rounds.into());
        self.span.set("agent.turn.end", result.end.name());
        self.close(at, (!result.is_success()).then(|| result.end.name()), output);
    }

    /// Ends its span and all that is still open in it.
    pub(super) fn close(mut self, at: SystemTime, failure: Option<&'static str>, output: &Output) {
        let request = self.request.map(|request| request.span);
        for span in request.into_iter().chain(self.compaction.map(|(span, _)| span)).chain(self.calls.drain()) {
            output.end(span, at, failure.or(Some(UNFINISHED)));
        }
        output.end(self.span, at, failure);
    }

    fn describe(&mut self, info: &TurnInfo, output: &Output) {
        self.model.clone_from(&info.model);
        self.span.set(names::PROVIDER, (output.providers)(&info.model));
        self.span.set(names::MODEL, output.text.name(&info.model));
        self.span.set("gen_ai.conversation.id", info.session_id.to_string());
    }

    fn start_request(&mut self, model: &str, at: SystemTime, output: &Output) {
        self.end_unanswered_request("invalid_request", at, output);
        model.clone_into(&mut self.model);
        self.request = Some(ModelCall::start(model, self.innermost(), at, output));
    }

    /// An error from which the loop recovers has no event of its own, so what follows must name it.
    fn end_unanswered_request(&mut self, failure: &'static str, at: SystemTime, output: &Output) {
        if let Some(request) = self.request.take() {
            output.end(request.span, at, Some(failure));
        }
    }

    fn see_model(&mut self, event: &ModelEvent, at: SystemTime, output: &Output) {
        match event {
            ModelEvent::Charged(charge) if self.request.is_none() => {
                self.side_call(&charge.model, at, output).pay(charge, None, at, output);
                if let Some((_, since)) = &mut self.compaction {
                    *since = at;
                }
            }
            ModelEvent::Retrying(retry) => match &mut self.request {
                Some(request) => request.retry(retry, at, output),
                None => self.side_call(&self.model, at, output).retry(retry, at, output),
            },
            ModelEvent::FellBack(FallbackNotice { from, to, error, .. }) => match self.request.take() {
                Some(request) => {
                    request.fall_back(error, at, output);
                    self.start_request(to, at, output);
                }
                None => self.side_call(from, at, output).fall_back(error, at, output),
            },
            _ => {}
        }
    }

    /// A call outside the main loop, such as a summary's, whose start has no event.
    fn side_call(&self, model: &str, at: SystemTime, output: &Output) -> ModelCall {
        ModelCall::start(model, self.innermost(), self.compaction.as_ref().map_or(at, |(_, since)| *since), output)
    }

    fn start_compaction(&mut self, trigger: CompactionTrigger, at: SystemTime, output: &Output) {
        self.end_unanswered_request("prompt_too_long", at, output);
        let trigger = serde_json::json!(trigger).as_str().unwrap_or_default().to_owned();
        let labels = vec![KeyValue::new("agent.compaction.trigger", trigger)];
        let span = Span::new(Work::Compaction, "compaction".to_owned(), self.span.id, at, labels);
        if let Some((displaced, _)) = self.compaction.replace((span, at)) {
            output.end(displaced, at, Some(UNFINISHED));
        }
    }

    fn call_span(&self, call: &ToolUse, at: SystemTime, output: &Output) -> Span {
        let tool = output.text.name(&call.name);
        let name = format!("execute_tool {tool}");
        let labels = vec![KeyValue::new(names::OPERATION, "execute_tool"), KeyValue::new("gen_ai.tool.name", tool)];
        let mut span = Span::new(Work::ToolCall, name, self.span.id, at, labels);
        span.set("gen_ai.tool.call.id", output.text.name(&call.id));
        if let Some(arguments) = output.text.arguments(call) {
            span.set("gen_ai.tool.call.arguments", arguments);
        }
        span
    }

    fn end_call(&mut self, outcome: &CallOutcome, at: SystemTime, output: &Output) {
        let started = self.calls.remove(outcome.call.id.as_str());
        let mut span = started.unwrap_or_else(|| self.call_span(&outcome.call, at, output));
        // Results wait for their turn in call order, and a call that began while its reply streamed is announced late.
        let end = span.start.checked_add(outcome.duration).map_or(at, |end| end.min(at));
        span.start = end.checked_sub(outcome.duration).unwrap_or(span.start);
        output.end(span, end, names::call_failure(outcome));
    }
}
