//! Decides which messages an event becomes.

use agent_core::{
    Block, CompactionReport, End, Event, EventKind, FallbackNotice, Id, ItemKind, ModelEvent, Reply, RequestInfo,
    TurnResult, UserEntry,
    event::{HookRun, RoundReason, ToolSummary},
    hook::HookPoint,
};
use serde_json::{Value, json};

use crate::{
    InitFacts, conversation,
    init::init,
    result::{check, error_text, result},
    system::{self, system},
    tasks::Tasks,
};

/// Which optional messages are wanted. All are off by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Each event of the model's stream, as a `stream_event`.
    pub partial_messages: bool,
    /// The start and end of every hook, and not only of `SessionStart` hooks.
    pub hook_events: bool,
    /// Subagents' text and thinking, beside their calls.
    pub subagent_text: bool,
    /// Each prompt, once it has entered history.
    pub replay_user_messages: bool,
}

/// Maps a conversation's events, in order, to the protocol's messages.
#[derive(Debug)]
pub struct Encoder {
    session: Id,
    options: Options,
    facts: InitFacts,
    prompt: Option<Id>,
    tasks: Tasks,
    /// What came since a failed result. The Python SDK reports a failure by its type only if nothing follows it.
    held: Option<Vec<Value>>,
}

impl Encoder {
    /// An encoder for this session. It follows the events when they name another.
    pub fn new(session: Id, options: Options) -> Self {
        Self { session, options, facts: InitFacts::default(), prompt: None, tasks: Tasks::default(), held: None }
    }

    /// The session that the next message will name.
    pub fn session_id(&self) -> Id {
        self.session
    }

    /// Replaces what the next turns' `init` messages say.
    pub fn set_facts(&mut self, facts: InitFacts) {
        self.facts = facts;
    }

    /// The messages for the next event; often none. What follows a failed result is given when the next turn begins.
    pub fn encode(&mut self, event: &Event) -> Vec<Value> {
        let mut messages = self.messages(event);
        // The last message is the one that may stand for a record, and so takes the event's id.
        for (index, message) in messages.iter_mut().rev().enumerate() {
            if message.get("uuid").is_none() {
                message["uuid"] = json!(event.id.of_block(index));
            }
            message["session_id"] = json!(self.session);
            if let Some(call) = &event.parent_call {
                message["parent_tool_use_id"] = json!(call.as_ref());
            }
        }
        match (&event.kind, &event.parent_call) {
            (EventKind::Cleared(session), None) => self.session = *session,
            (EventKind::TurnStarted(_), None) => drop(messages.splice(..0, self.held.take().unwrap_or_default())),
            (EventKind::Finished(result), None) => {
                messages.splice(..0, self.held.take().unwrap_or_default());
                self.held = (!result.is_success()).then(Vec::new);
            }
            _ => self.held.iter_mut().for_each(|held| held.append(&mut messages)),
        }
        messages
    }

    /// What has waited so far because the last result was a failure.
    #[cfg(feature = "host")]
    pub(crate) fn release_held(&mut self) -> Vec<Value> {
        self.held.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn messages(&mut self, event: &Event) -> Vec<Value> {
        let parent = event.parent_call.as_deref();
        match &event.kind {
            EventKind::Message(entry) => self.message(event, entry).into_iter().collect(),
            EventKind::Model(progress) => self.progress(progress, parent).into_iter().collect(),
            EventKind::Reply(reply) => self.reply(event, reply),
            EventKind::ToolStarted(call) => {
                parent.and_then(|parent| self.tasks.progress(parent, call, event.at)).into_iter().collect()
            }
            EventKind::ToolFinished(outcome) => outcome
                .denial
                .iter()
                .map(system::permission_denied)
                .chain([conversation::tool_result(outcome)])
                .collect(),
            EventKind::HookStarted(run) if self.reports(run) => vec![system::hook("hook_started", run)],
            EventKind::HookProgress(run, report) if self.reports(run) => {
                vec![system::hook_output("hook_progress", run, report)]
            }
            EventKind::HookFinished(run, report) if self.reports(run) => vec![system::hook_response(run, report)],
            EventKind::TaskStarted(task) => vec![self.tasks.started(task, event.at)],
            EventKind::TaskFinished(task, report) => self.tasks.finished(task, report),
            EventKind::Notice(text) => vec![system("notice", json!({"message": text}))],
            _ if parent.is_none() => self.main_only(event),
            _ => Vec::new(),
        }
    }

    /// The messages that a host would take to be about the main conversation, whoever sent them.
    fn main_only(&mut self, event: &Event) -> Vec<Value> {
        match &event.kind {
            EventKind::TurnStarted(turn) => {
                self.session = turn.session_id;
                vec![init(turn, &self.facts)]
            }
            EventKind::RequestStarted(RequestInfo { reason, .. }) => {
                let unusual = reason.filter(|reason| *reason != RoundReason::ToolResults);
                let continuation = unusual.map(|reason| system("continuation", json!({"reason": reason})));
                let status = self.options.partial_messages.then(|| system("status", json!({"status": "requesting"})));
                continuation.into_iter().chain(status).collect()
            }
            EventKind::ToolSummary(ToolSummary { summary, call_ids, .. }) => {
                vec![json!({"type": "tool_use_summary", "summary": summary, "preceding_tool_use_ids": call_ids})]
            }
            EventKind::CompactionStarted(_) => vec![system("status", json!({"status": "compacting"}))],
            EventKind::CompactionEnded(CompactionReport { trigger, pre_tokens, post_tokens, .. }) => {
                let outcome = if post_tokens.is_some() { "success" } else { "failed" };
                let status = system("status", json!({"status": null, "compact_result": outcome}));
                let boundary = post_tokens.map(|after| system::compact_boundary(*trigger, *pre_tokens, after));
                [status].into_iter().chain(boundary).collect()
            }
            EventKind::Checked(run) => vec![system("check", check(run))],
            EventKind::Cleared(session) => vec![json!({"type": "conversation_reset", "new_conversation_id": session})],
            EventKind::PromptSuggested(prompt) => vec![json!({"type": "prompt_suggestion", "suggestion": prompt})],
            EventKind::Finished(turn) => self.finished(event.id, turn),
            _ => Vec::new(),
        }
    }

    fn finished(&mut self, id: Id, turn: &TurnResult) -> Vec<Value> {
        self.session = turn.session_id;
        self.prompt = None;
        let failure = match &turn.end {
            End::ApiError(error) => Some(system::error_name(error)),
            End::MaxOutputTokens => Some("max_output_tokens"),
            _ => None,
        };
        let reply = failure.map(|kind| conversation::failed_reply(id, kind, &error_text(turn)));
        reply.into_iter().chain([result(turn)]).collect()
    }

    fn message(&mut self, event: &Event, entry: &UserEntry) -> Option<Value> {
        let from_host = entry.kind == ItemKind::Prompt && event.parent_call.is_none();
        if from_host {
            self.prompt = Some(event.id);
        }
        if entry.hidden || (from_host && !self.options.replay_user_messages) {
            return None;
        }
        let mut message = conversation::user(entry.message.content());
        if from_host {
            message["isReplay"] = true.into();
        } else if !matches!(entry.kind, ItemKind::Prompt | ItemKind::ToolResult) {
            message["isSynthetic"] = true.into();
        }
        Some(message)
    }

    fn reply(&mut self, event: &Event, reply: &Reply) -> Vec<Value> {
        let parent = event.parent_call.as_deref();
        if let Some(parent) = parent {
            self.tasks.count_reply(parent, reply);
        }
        let prompt = self.prompt.filter(|_| parent.is_none());
        let shown = |block: &Block| self.shows_text(parent) || !(block.is_thinking() || block.as_text().is_some());
        let blocks = reply.message.content().iter().enumerate().filter(|(_, block)| shown(block));
        let line = |(index, block)| {
            let mut message = conversation::assistant(reply, block, prompt);
            message["uuid"] = json!(event.id.of_block(index));
            message
        };
        blocks.map(line).collect()
    }

    fn progress(&self, progress: &ModelEvent, parent: Option<&str>) -> Option<Value> {
        match progress {
            ModelEvent::Partial(event) if self.options.partial_messages && self.shows_text(parent) => {
                Some(json!({"type": "stream_event", "event": event, "parent_tool_use_id": null}))
            }
            ModelEvent::Charged(charge) => Some(system::request_cost(charge)),
            ModelEvent::Retrying(retry) => Some(system::api_retry(retry)),
            ModelEvent::FellBack(FallbackNotice { from, to, error, .. }) => {
                Some(system::model_fallback(from, to, error))
            }
            _ => None,
        }
    }

    fn shows_text(&self, parent: Option<&str>) -> bool {
        parent.is_none() || self.options.subagent_text
    }

    fn reports(&self, run: &HookRun) -> bool {
        self.options.hook_events || run.point == HookPoint::SessionStart
    }
}
