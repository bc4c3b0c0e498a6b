//! Decides which messages an event becomes.

use agent_core::{
    Block, End, Event, EventKind, Id, ItemKind, ModelEvent, Reply, TurnResult, UserEntry,
    event::{HookRun, RoundReason},
    hook::HookPoint,
};

use crate::{
    conversation::{assistant, tool_result, user},
    protocol::{AssistantMessage, InitFacts, MessageKind, StreamMessage, SystemEvent, UserMessage},
    result::{check, error_text, result},
    system,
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
    /// Each prompt, echoed once it has entered history.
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
    /// The messages held back since a failed result. The Python SDK raises a typed error only if nothing follows that.
    held: Option<Vec<StreamMessage>>,
}

impl Encoder {
    /// An encoder for this session. It switches to another when an event names one.
    pub fn new(session: Id, options: Options) -> Self {
        Self { session, options, facts: InitFacts::default(), prompt: None, tasks: Tasks::default(), held: None }
    }

    /// The session that the next message will name.
    pub fn session_id(&self) -> Id {
        self.session
    }

    /// Sets the facts for the `init` messages of later turns.
    pub fn set_facts(&mut self, facts: InitFacts) {
        self.facts = facts;
    }

    /// The messages for the next event, which are often none. Those after a failed result wait for the next turn.
    pub fn encode(&mut self, event: &Event) -> Vec<StreamMessage> {
        let numbered = if let EventKind::Reply(reply) = &event.kind {
            self.reply(event, reply)
        } else {
            // Numbered from the end, because the last message may stand for a record and so needs the event's id.
            let kinds = self.kinds(event);
            (0..kinds.len()).rev().zip(kinds).collect()
        };
        let envelope = |(number, mut kind)| {
            if let MessageKind::Assistant(AssistantMessage { parent_tool_use_id, .. })
            | MessageKind::User(UserMessage { parent_tool_use_id, .. })
            | MessageKind::StreamEvent { parent_tool_use_id, .. }
            | MessageKind::System { parent_tool_use_id, .. } = &mut kind
            {
                *parent_tool_use_id = event.parent_call.as_deref().map(str::to_owned);
            }
            StreamMessage { kind, uuid: event.id.of_block(number), session_id: self.session }
        };
        let mut messages: Vec<_> = numbered.into_iter().map(envelope).collect();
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

    /// Takes the messages that were held back after a failed result.
    #[cfg(feature = "host")]
    pub(crate) fn release_held(&mut self) -> Vec<StreamMessage> {
        self.held.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn kinds(&mut self, event: &Event) -> Vec<MessageKind> {
        let parent = event.parent_call.as_deref();
        match &event.kind {
            EventKind::Message(entry) => self.user_entry(event, entry).into_iter().collect(),
            EventKind::Model(ModelEvent::Partial(event))
                if self.options.partial_messages && self.shows_text(parent) =>
            {
                vec![MessageKind::StreamEvent { event: event.clone(), parent_tool_use_id: None }]
            }
            EventKind::Model(event) => systems(system::attempt(event)),
            EventKind::ToolStarted(call) => systems(parent.and_then(|id| self.tasks.progress(id, call, event.at))),
            EventKind::ToolFinished(outcome) => {
                let denial = outcome.denial.iter().map(|denial| system::permission_denied(denial).into());
                denial.chain([MessageKind::User(tool_result(outcome))]).collect()
            }
            EventKind::HookStarted(run) if self.reports(run) => systems([SystemEvent::HookStarted {
                hook_id: run.id,
                hook_name: run.name.clone(),
                hook_event: run.point,
            }]),
            EventKind::HookProgress(run, report) if self.reports(run) => {
                systems([SystemEvent::HookProgress(system::hook_output(run, report))])
            }
            EventKind::HookFinished(run, report) if self.reports(run) => systems([system::hook_response(run, report)]),
            EventKind::TaskStarted(task) => systems([self.tasks.started(task, event.at)]),
            EventKind::TaskFinished(task, report) => systems(self.tasks.finished(task, report)),
            EventKind::Notice(text) => systems([SystemEvent::Notice { message: text.clone() }]),
            _ if parent.is_none() => self.main_only(event),
            _ => Vec::new(),
        }
    }

    /// The messages that are left out for subagents, because a host would take them to be the main conversation's.
    fn main_only(&mut self, event: &Event) -> Vec<MessageKind> {
        match &event.kind {
            EventKind::TurnStarted(turn) => {
                self.session = turn.session_id;
                systems([system::init(turn, &self.facts)])
            }
            EventKind::RequestStarted(request) => {
                let unusual = request.reason.filter(|reason| *reason != RoundReason::ToolResults);
                let status = self.options.partial_messages.then(|| system::status("requesting"));
                systems(unusual.map(|reason| SystemEvent::Continuation { reason }).into_iter().chain(status))
            }
            EventKind::ToolSummary(batch) => {
                let (summary, preceding_tool_use_ids) = (batch.summary.clone(), batch.call_ids.clone());
                vec![MessageKind::ToolUseSummary { summary, preceding_tool_use_ids }]
            }
            EventKind::CompactionStarted(_) => systems([system::status("compacting")]),
            EventKind::CompactionEnded(report) => systems(system::compaction_ended(report)),
            EventKind::Checked(run) => systems([SystemEvent::Check(check(run))]),
            EventKind::Cleared(session) => vec![MessageKind::ConversationReset { new_conversation_id: *session }],
            EventKind::PromptSuggested(prompt) => vec![MessageKind::PromptSuggestion { suggestion: prompt.clone() }],
            EventKind::Finished(turn) => self.finished(event.id, turn),
            _ => Vec::new(),
        }
    }

    fn finished(&mut self, id: Id, turn: &TurnResult) -> Vec<MessageKind> {
        self.session = turn.session_id;
        self.prompt = None;
        let result = MessageKind::Result(Box::new(result(turn)));
        let error = match &turn.end {
            End::ApiError(error) => system::error_name(error),
            End::MaxOutputTokens => "max_output_tokens",
            _ => return vec![result],
        };
        // Hosts learn the kind of an API failure from a reply that no model wrote.
        let mut reply = assistant(&Reply::new("<synthetic>", Vec::new()), Block::text(error_text(turn)));
        (reply.message.id, reply.error) = (id.to_string(), Some(error.into()));
        vec![MessageKind::Assistant(reply), result]
    }

    fn user_entry(&mut self, event: &Event, entry: &UserEntry) -> Option<MessageKind> {
        let is_replay = entry.kind == ItemKind::Prompt && event.parent_call.is_none();
        if is_replay {
            self.prompt = Some(event.id);
        }
        let is_synthetic = !matches!(entry.kind, ItemKind::Prompt | ItemKind::ToolResult);
        let is_shown = !entry.hidden && (!is_replay || self.options.replay_user_messages);
        is_shown.then(|| MessageKind::User(UserMessage { is_replay, is_synthetic, ..user(entry.message.clone()) }))
    }

    /// A message for each block that is shown, with the block's index.
    fn reply(&mut self, event: &Event, reply: &Reply) -> Vec<(usize, MessageKind)> {
        let parent = event.parent_call.as_deref();
        if let Some(parent) = parent {
            self.tasks.count_reply(parent, reply);
        }
        let user_message_uuid = self.prompt.filter(|_| parent.is_none());
        // Hosts know a deferred tool by its own name, as hooks and permission prompts do.
        let unwrapped = |block: &Block| match block.clone() {
            Block::ToolUse(call) => Block::ToolUse(call.unwrapped()),
            other => other,
        };
        let message = |block: &Block| AssistantMessage { user_message_uuid, ..assistant(reply, unwrapped(block)) };
        let shown = |block: &Block| self.shows_text(parent) || !(block.is_thinking() || block.as_text().is_some());
        let blocks = reply.message.content().iter().enumerate().filter(|(_, block)| shown(block));
        blocks.map(|(index, block)| (index, MessageKind::Assistant(message(block)))).collect()
    }

    fn shows_text(&self, parent: Option<&str>) -> bool {
        parent.is_none() || self.options.subagent_text
    }

    fn reports(&self, run: &HookRun) -> bool {
        self.options.hook_events || run.point == HookPoint::SessionStart
    }
}

fn systems(events: impl IntoIterator<Item = SystemEvent>) -> Vec<MessageKind> {
    events.into_iter().map(MessageKind::from).collect()
}
