//! The built-in slash commands, which need no round of the main loop.

use std::fmt::Write;

use agent_core::{
    CommandInfo, CostReport, EventKind, History, Id, Money, Record, RequestPurpose, Scope, StopReason, UserEntry,
    WorkState,
    context::parse_slash_command,
    hook::{SessionEndReason, SessionStartSource},
};
use tokio::time::Instant;

use super::{Driver, model_call::SideRequestObserver};
use crate::{
    ContextUsage, Prompt,
    machine::{EarlyEnd, Halt, Input, NewEntry},
};

/// Each command's name, arguments and purpose.
const LOCAL_COMMANDS: [(&str, &str, &str); 5] = [
    ("btw", "QUESTION", "Ask a side question, and leave history as it is"),
    ("clear", "", "Start over as a new session"),
    ("compact", "[FOCUS]", "Replace older history by a summary"),
    ("context", "", "Show how full the context window is"),
    ("cost", "", "Show what the session has cost"),
];
const SIDE_QUESTION: &str =
    "A side question, apart from your task. Answer it in text from what you already know; no tool call will be run.";

pub(super) enum LocalCommand {
    SideQuestion(String),
    Clear,
    Compact(Option<String>),
    Context,
    Cost,
}

impl LocalCommand {
    pub(super) fn exists(name: &str) -> bool {
        LOCAL_COMMANDS.iter().any(|(known, ..)| *known == name)
    }

    /// A command that takes no argument counts only when it stands alone: "/clear the cache" is a task.
    pub(super) fn in_prompt(prompt: &Prompt) -> Option<Self> {
        let text = prompt.content.last()?.as_text().filter(|_| !prompt.verbatim && !prompt.store_only)?;
        Some(match parse_slash_command(text)? {
            ("btw", question) => Self::SideQuestion(question.to_owned()),
            ("clear", "") => Self::Clear,
            ("compact", focus) => Self::Compact((!focus.is_empty()).then(|| focus.to_owned())),
            ("context", "") => Self::Context,
            ("cost", "") => Self::Cost,
            _ => return None,
        })
    }
}

impl Driver {
    pub(crate) async fn commands(&self) -> Vec<CommandInfo> {
        let info = |(name, hint, purpose): (&str, &str, &str)| {
            CommandInfo::new(name.to_owned(), purpose.to_owned(), hint.to_owned())
        };
        let mut commands = Vec::from(LOCAL_COMMANDS.map(info));
        for expander in &self.components.expanders {
            commands.extend(expander.commands().await);
        }
        commands
    }

    /// `entries` are the turn's preamble. Only `/compact` records them.
    pub(super) async fn run_local_command(
        &mut self,
        command: LocalCommand,
        entries: Vec<NewEntry>,
        scope: &Scope,
    ) -> Result<Input, EarlyEnd> {
        let answer = match command {
            LocalCommand::Compact(focus) => {
                let focus = focus.map(|focus| self.components.secrets.mask(&focus).into_owned());
                return Ok(Input::BeginCompaction { entries, focus });
            }
            LocalCommand::SideQuestion(question) => self.ask_side_question(&question, entries).await?,
            LocalCommand::Clear => self.clear(scope).await?,
            LocalCommand::Context => {
                self.publish_usage_of(&self.history_with(entries));
                describe_context(&self.handle.context_usage())
            }
            LocalCommand::Cost => describe_cost(&self.cost(), self.machine.history().state(), self.created),
        };
        Err(EarlyEnd::Answered(answer))
    }

    /// A copy of history with `entries` applied. Nothing is recorded.
    pub(super) fn history_with(&self, entries: Vec<NewEntry>) -> History {
        let mut history = self.machine.history().clone();
        for new in entries {
            history.apply(&Record::now(self.machine.masked(new.entry)));
        }
        history
    }

    async fn ask_side_question(&mut self, question: &str, mut entries: Vec<NewEntry>) -> Result<String, EarlyEnd> {
        if question.is_empty() {
            return Err(EarlyEnd::Rejected("/btw needs a question.".to_owned()));
        }
        entries.push(UserEntry::note(format!("{SIDE_QUESTION}\n\n{question}")).into());
        let mut request = self.machine.request_for(&self.history_with(entries));
        request.purpose = RequestPurpose::Summary;
        let reply =
            self.model.call(request, &SideRequestObserver(&self.events)).await.map_err(EarlyEnd::RequestFailed)?;
        match (reply.stop_reason, reply.message.text()) {
            (StopReason::Refusal, _) => Err(EarlyEnd::Declined(reply.model)),
            (_, text) if text.trim().is_empty() => Err(EarlyEnd::Unanswered),
            (_, text) => Ok(text),
        }
    }

    async fn clear(&mut self, scope: &Scope) -> Result<String, EarlyEnd> {
        self.end_session(SessionEndReason::Clear, scope).await;
        let session_id = Id::random();
        let failed = |error: std::io::Error| EarlyEnd::Halted(Halt::JournalFailed(error.to_string()));
        self.start_over(session_id).await.map_err(failed)?;
        self.pending_start = Some(SessionStartSource::Clear);
        self.publish_usage();
        self.events.emit(EventKind::Cleared(session_id)).await;
        self.commit_first_record().await.map_err(failed)?;
        Ok("The conversation was cleared.".to_owned())
    }
}

fn describe_context(usage: &ContextUsage) -> String {
    let ContextUsage { model, window, total, system_prompt, tools } = usage;
    format!(
        "Context of {model}: about {total} of {window} tokens ({}%)\n  system prompt: {system_prompt}\n  tools: {tools}\n  messages: {}",
        total * 100 / window.max(&1),
        usage.messages(),
    )
}

fn describe_cost(cost: &CostReport, state: &WorkState, since: Instant) -> String {
    let price = |cost: Option<Money>| cost.map_or("unknown".to_owned(), |cost| cost.to_string());
    let mut text = format!(
        "Total cost: {}{}\nAPI time: {:.1} s\nWall time: {:.1} s\nLines changed: {} added, {} removed",
        price(cost.total()),
        if cost.is_estimate() { " (partly estimated)" } else { "" },
        cost.api_time.as_secs_f64(),
        since.elapsed().as_secs_f64(),
        state.lines_added,
        state.lines_removed,
    );
    for (model, totals) in &cost.models {
        let tokens = totals.tokens;
        let _ = write!(
            text,
            "\n{model}: {} input, {} output, {} cache read, {} cache write, {} web searches: {}",
            tokens.input,
            tokens.output,
            tokens.cache_read,
            tokens.cache_write(),
            tokens.web_searches,
            price(totals.cost),
        );
    }
    text
}
