//! A small model's one-line summary of each batch of tool calls, written during the next request.

use std::{fmt::Write, sync::Arc};

use agent_core::{
    CallOutcome, EventKind, Message, Prefix, Request, RequestPurpose, ThinkingChoice, event::ToolSummary,
    model::SystemPrompt,
};

use super::{Driver, model_call::SideRequestObserver};

const EXCERPT_CHARACTERS: usize = 300;
const MAX_TOKENS: u64 = 200;
const INSTRUCTIONS: &str = "You label steps in a coding agent's log. Given tool calls and their results, answer with one \
    line of at most ten words, in the past tense, that says what was done. Write nothing else.";

#[derive(Default)]
pub(super) struct BatchExcerpts {
    call_ids: Vec<String>,
    excerpts: String,
}

impl BatchExcerpts {
    pub(super) fn add(&mut self, CallOutcome { call, output, .. }: &CallOutcome) {
        self.call_ids.push(call.id.clone());
        let (name, input, result) = (&call.name, call.input.to_string(), output.to_text());
        let _ = writeln!(self.excerpts, "{name} {input:.EXCERPT_CHARACTERS$}\n=> {result:.EXCERPT_CHARACTERS$}");
    }
}

impl Driver {
    pub(super) fn summarize_batch(&mut self, BatchExcerpts { call_ids, excerpts }: BatchExcerpts) {
        let Some(name) = self.components.summary_model.as_ref().filter(|_| !call_ids.is_empty()) else { return };
        let system = SystemPrompt::new(INSTRUCTIONS);
        let mut request = Request::new(name, Arc::new(Prefix::new(system, Vec::new())), vec![Message::user(excerpts)]);
        request.max_tokens = MAX_TOKENS;
        request.thinking = ThinkingChoice::Off;
        request.purpose = RequestPurpose::Background;
        let (model, events) = (self.model.clone(), self.events.clone());
        while self.background.try_join_next().is_some() {}
        self.background.spawn(async move {
            let Ok(reply) = model.call(request, &SideRequestObserver(&events)).await else { return };
            if let Some(line) = reply.message.text().lines().map(str::trim).find(|line| !line.is_empty()) {
                events.emit(EventKind::ToolSummary(ToolSummary::new(line.to_owned(), call_ids))).await;
            }
        });
    }
}
