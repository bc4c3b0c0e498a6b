//! What the model is told beside the conversation, and the expansion of slash commands.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Block, Effort, ItemKind, Message, PartError, Scope, StateChange, UserEntry, WorkState, model::SystemPrompt,
};

/// Supplies what a conversation starts from.
#[async_trait]
pub trait ContextSource: Send + Sync {
    /// Gathers it, once for a conversation. What cannot be had is left out, with a notice.
    async fn gather(&self, scope: &Scope) -> InitialContext;

    /// The system prompt less its snapshot, if the caller chose any of it. Only then does a resume replace the stored one.
    fn chosen_prompt(&self) -> Option<SystemPrompt> {
        None
    }
}

/// What a conversation starts from.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct InitialContext {
    /// The system prompt.
    pub system: SystemPrompt,
    /// What comes before the first prompt.
    pub attachments: Vec<Attachment>,
}

impl InitialContext {
    /// An opening with this prompt.
    pub fn new(system: SystemPrompt, attachments: Vec<Attachment>) -> Self {
        Self { system, attachments }
    }
}

/// Something that the engine tells the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attachment {
    /// The words. With none, only the changes are recorded.
    pub text: String,
    /// Whether it is a standing instruction, which compaction keeps word for word.
    pub lasting: bool,
    /// What changes once it is told.
    pub changes: Vec<StateChange>,
}

impl Attachment {
    /// News that is spent once the model has seen it.
    pub fn note(text: impl Into<String>) -> Self {
        Self { text: text.into(), lasting: false, changes: Vec::new() }
    }

    /// A standing instruction.
    pub fn rules(text: impl Into<String>) -> Self {
        Self { lasting: true, ..Self::note(text) }
    }

    /// This attachment with one more change.
    #[must_use]
    pub fn with(mut self, change: StateChange) -> Self {
        self.changes.push(change);
        self
    }
}

impl From<Attachment> for UserEntry {
    fn from(attachment: Attachment) -> Self {
        let kind = if attachment.lasting { ItemKind::Rules } else { ItemKind::Note };
        Self { changes: attachment.changes, ..Self::new(kind, Message::user(attachment.text)) }
    }
}

/// Finds things to tell the model after a prompt or a batch of results.
#[async_trait]
pub trait AttachmentSource: Send + Sync {
    /// Starts looking for what bears on this prompt, without waiting.
    fn prefetch(&self, _prompt: &str) {}

    /// What there is to tell now. Asked every round, so it waits for nothing slow.
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment>;
}

/// Where a conversation stands when attachments are collected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoundContext {
    /// The conversation.
    pub scope: Scope,
    /// The work state.
    pub state: Arc<WorkState>,
    /// What changed in it since attachments were last collected.
    pub changes: Vec<StateChange>,
}

impl RoundContext {
    /// A round that follows these changes.
    pub fn new(scope: Scope, state: Arc<WorkState>, changes: Vec<StateChange>) -> Self {
        Self { scope, state, changes }
    }
}

/// Offers slash commands, or otherwise adds to a prompt.
#[async_trait]
pub trait PromptExpander: Send + Sync {
    /// The commands on offer.
    async fn commands(&self) -> Vec<CommandInfo> {
        Vec::new()
    }

    /// What this text comes to; `None` if it means nothing here. The error is for the user, and fails the turn.
    async fn expand(&self, text: &str, scope: &Scope) -> Result<Option<Expansion>, PartError>;
}

/// A slash command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandInfo {
    /// Its name, without the slash.
    pub name: String,
    /// What it does.
    pub description: String,
    /// What its arguments are.
    pub argument_hint: String,
}

impl CommandInfo {
    /// A command of this name.
    pub fn new(name: impl Into<String>, description: impl Into<String>, argument_hint: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), argument_hint: argument_hint.into() }
    }
}

/// What a piece of a prompt comes to.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Expansion {
    /// What takes the text's place; `None` leaves it.
    pub replacement: Option<Vec<Block>>,
    /// What goes along with it, such as files that it names.
    pub attachments: Vec<Attachment>,
    /// What it sets for the turn.
    pub overrides: TurnOverrides,
}

/// What a command or skill sets for one turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TurnOverrides {
    /// The model.
    pub model: Option<String>,
    /// The effort.
    pub effort: Option<Effort>,
    /// Rules that allow calls.
    pub allowed_tools: Vec<String>,
    /// Rules that deny calls.
    pub disallowed_tools: Vec<String>,
}

/// Splits `/name arguments` into the name and the arguments. A path such as `/usr/bin` is no command.
pub fn parse_slash_command(text: &str) -> Option<(&str, &str)> {
    let command = text.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c));
    is_name.then(|| (name, arguments.trim_start()))
}
