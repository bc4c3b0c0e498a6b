//! The system prompt, attachments, and the expansion of slash commands.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;

use crate::{
    Block, Effort, ItemKind, Message, PartError, Scope, StateChange, UserEntry, WorkState, model::SystemPrompt,
};

/// Supplies the system prompt and the instructions with which a conversation starts.
#[async_trait]
pub trait ContextSource: Send + Sync {
    /// Gathers the initial context, once for each conversation. What cannot be read is left out, with a notice.
    async fn gather(&self, scope: &Scope) -> InitialContext;

    /// The system prompt without its snapshot, if the caller customised it. A resumed conversation then uses it in
    /// place of the stored one.
    fn chosen_prompt(&self) -> Option<SystemPrompt> {
        None
    }
}

/// The system prompt and the attachments with which a conversation starts.
#[derive(Clone, Debug, Default, PartialEq, derive_more::Constructor)]
#[non_exhaustive]
pub struct InitialContext {
    /// The system prompt.
    pub system: SystemPrompt,
    /// The attachments that come before the first prompt.
    pub attachments: Vec<Attachment>,
}

/// Text that the engine adds to the conversation for the model, such as an instruction file or a reminder.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attachment {
    /// The text for the model. If it is empty, only the changes are recorded.
    pub text: String,
    /// Whether the text is a standing instruction, which compaction keeps word for word.
    pub pinned: bool,
    /// The changes to the work state that are recorded with the text.
    pub changes: Vec<StateChange>,
}

impl Attachment {
    /// A note, which compaction may drop once the model has answered it.
    pub fn note(text: impl Into<String>) -> Self {
        Self { text: text.into(), pinned: false, changes: Vec::new() }
    }

    /// A standing instruction, which compaction always keeps.
    pub fn rules(text: impl Into<String>) -> Self {
        Self { pinned: true, ..Self::note(text) }
    }

    /// Adds a change to the work state.
    #[must_use]
    pub fn with(mut self, change: StateChange) -> Self {
        self.changes.push(change);
        self
    }
}

impl From<Attachment> for UserEntry {
    fn from(attachment: Attachment) -> Self {
        let kind = if attachment.pinned { ItemKind::Rules } else { ItemKind::Note };
        Self { changes: attachment.changes, ..Self::new(kind, Message::user(attachment.text)) }
    }
}

/// Supplies attachments after a prompt, and after each batch of tool results.
#[async_trait]
pub trait AttachmentSource: Send + Sync {
    /// Starts looking for attachments that are relevant to this prompt, without waiting.
    fn prefetch(&self, _prompt: &str) {}

    /// The attachments that are ready now. It is called every round, so it must not wait for slow work.
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment>;
}

/// What an [`AttachmentSource`] knows of the conversation in the current round.
#[derive(Clone, Debug, derive_more::Constructor)]
#[non_exhaustive]
pub struct RoundContext {
    /// The conversation's scope.
    pub scope: Scope,
    /// The current work state.
    pub state: Arc<WorkState>,
    /// The changes to the work state since attachments were last collected.
    pub changes: Vec<StateChange>,
}

/// Offers slash commands, or otherwise adds to a prompt.
#[async_trait]
pub trait PromptExpander: Send + Sync {
    /// The slash commands that this expander offers.
    async fn commands(&self) -> Vec<CommandInfo> {
        Vec::new()
    }

    /// Expands a prompt's text, or returns `None` if it does not apply. An error fails the turn, and is shown to the
    /// user.
    async fn expand(&self, text: &str, scope: &Scope) -> Result<Option<Expansion>, PartError>;
}

/// A slash command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandInfo {
    /// The command's name, without the slash.
    pub name: String,
    /// What the command does.
    pub description: String,
    /// A hint at the command's arguments, such as `[FOCUS]`.
    pub argument_hint: String,
}

impl CommandInfo {
    /// A command of this name.
    pub fn new(name: impl Into<String>, description: impl Into<String>, argument_hint: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), argument_hint: argument_hint.into() }
    }
}

/// What a [`PromptExpander`] makes of a prompt's text.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Expansion {
    /// The blocks that replace the text; `None` keeps the text.
    pub replacement: Option<Vec<Block>>,
    /// Attachments to send with the prompt, such as the files that it names.
    pub attachments: Vec<Attachment>,
    /// The settings that the command overrides for the turn.
    pub overrides: TurnOverrides,
}

/// What a command or skill sets for one turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnOverrides {
    /// The model to use for the turn.
    pub model: Option<String>,
    /// The effort to use for the turn.
    pub effort: Option<Effort>,
    /// Permission rules that allow tool calls during the turn.
    pub allowed_tools: Vec<String>,
    /// Permission rules that deny tool calls during the turn.
    pub disallowed_tools: Vec<String>,
}

/// Splits `/name arguments` into the name and the arguments. A path such as `/usr/bin` is no command.
pub fn parse_slash_command(text: &str) -> Option<(&str, &str)> {
    let command = text.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c));
    is_name.then(|| (name, arguments.trim_start()))
}
