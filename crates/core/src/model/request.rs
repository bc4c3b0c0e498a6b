use std::{
    fmt,
    str::FromStr,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Message,
    message::{ExtraFields, estimate_tokens},
    text::{UnknownName, from_name},
};

/// The `max_tokens` of a request, unless the caller or the model sets a lower one.
pub const DEFAULT_MAX_TOKENS: u64 = 32_000;

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name by which the model calls the tool.
    pub name: String,
    /// What the tool does and when to use it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// A JSON Schema of the tool's arguments; null for a tool that the server runs.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub input_schema: Value,
    /// Further fields, such as a server tool's `type`.
    #[serde(flatten)]
    pub extra: ExtraFields,
}

impl ToolSpec {
    /// A tool that the client runs.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, extra: ExtraFields::new() }
    }
}

/// The system prompt and the tools, which come before the messages in every request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prefix {
    system: SystemPrompt,
    tools: Vec<ToolSpec>,
    #[serde(skip)]
    tools_json: OnceLock<String>,
}

/// A system prompt in three parts, from the most widely shared to the least. An empty part is not sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SystemPrompt {
    /// The part that is the same in every run, so that separate jobs share a prompt cache entry that ends with it.
    pub fixed: String,
    /// Further instructions for this run.
    pub appended: String,
    /// Facts about the machine and the folder when the conversation began.
    pub snapshot: String,
}

impl SystemPrompt {
    /// A prompt that has only its fixed part.
    pub fn new(fixed: impl Into<String>) -> Self {
        Self { fixed: fixed.into(), ..Self::default() }
    }

    /// Sets the further instructions.
    #[must_use]
    pub fn with_appended(self, appended: impl Into<String>) -> Self {
        Self { appended: appended.into(), ..self }
    }

    /// Sets the snapshot of the machine and the folder.
    #[must_use]
    pub fn with_snapshot(self, snapshot: impl Into<String>) -> Self {
        Self { snapshot: snapshot.into(), ..self }
    }
}

impl Prefix {
    /// A prefix of this prompt and these tools.
    pub fn new(system: SystemPrompt, tools: Vec<ToolSpec>) -> Self {
        Self { system, tools, tools_json: OnceLock::new() }
    }

    /// The system prompt.
    pub fn system(&self) -> &SystemPrompt {
        &self.system
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// The tools as a compact JSON array, encoded once.
    pub fn tools_json(&self) -> &str {
        self.tools_json.get_or_init(|| serde_json::to_string(&self.tools).expect("tools have only string keys"))
    }

    /// Estimates the prefix's size in tokens.
    pub fn estimated_tokens(&self) -> u64 {
        let SystemPrompt { fixed, appended, snapshot } = &self.system;
        estimate_tokens(fixed.len() + appended.len() + snapshot.len() + self.tools_json().len())
    }
}

impl PartialEq for Prefix {
    fn eq(&self, other: &Self) -> bool {
        self.system == other.system && self.tools == other.tools
    }
}

/// How much the caller wants a model to think. Each model gets the nearest mode that it supports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThinkingChoice {
    /// The model decides how much to think.
    #[default]
    Adaptive,
    /// The model thinks for up to this many tokens.
    Budget(u64),
    /// The model does not think.
    Off,
}

impl ThinkingChoice {
    /// A budget of `tokens`, where zero turns thinking off.
    pub fn from_budget(tokens: u64) -> Self {
        if tokens == 0 { Self::Off } else { Self::Budget(tokens) }
    }
}

/// How hard a model works on a reply. Each model gets the nearest level that it supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Effort {
    Low,
    Medium,
    High,
    // Claude Code's `ultracode` is this effort with workflows, which we lack.
    #[serde(alias = "ultracode")]
    XHigh,
    Max,
}

impl FromStr for Effort {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Why a request is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestPurpose {
    /// A round of a conversation.
    #[default]
    Main,
    /// A summary of a conversation, or a side question about it.
    Summary,
    /// A job that nobody waits for, which gives way when the API is overloaded.
    Background,
}

/// The API's advisory budget for a whole task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Constructor)]
#[non_exhaustive]
pub struct TaskBudget {
    /// The tokens for the whole task.
    pub total: u64,
    /// The tokens left at the last compaction, since the server cannot see what was spent before it.
    pub remaining: Option<u64>,
}

/// The size of a prompt in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Constructor)]
#[non_exhaustive]
pub struct PromptSize {
    /// The tokens that the server has counted.
    pub measured: u64,
    /// An estimate of the tokens added since the server's count.
    pub estimated: u64,
}

impl PromptSize {
    /// The measured and the estimated tokens together.
    pub fn total(self) -> u64 {
        self.measured.saturating_add(self.estimated)
    }
}

/// A request to a model. It is cheap to clone, and providers adapt its parameters to each model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The model's name.
    pub model: String,
    /// The system prompt and the tools.
    pub prefix: Arc<Prefix>,
    /// The conversation. Adjacent messages of one role are sent as one.
    pub messages: Arc<Vec<Message>>,
    /// The size of the prefix and the messages.
    pub size: PromptSize,
    /// The most output tokens; lowered to the model's own limit.
    pub max_tokens: u64,
    /// How much the model should think.
    pub thinking: ThinkingChoice,
    /// The API's `thinking.display`, if the caller chose one.
    pub thinking_display: Option<String>,
    /// How hard the model should work; its default if `None`.
    pub effort: Option<Effort>,
    /// The API's advisory token budget for the task.
    pub task_budget: Option<TaskBudget>,
    /// Why the request is made.
    pub purpose: RequestPurpose,
    /// Whether to report each event of the stream as [`ModelEvent::Partial`](crate::ModelEvent::Partial).
    pub partial_events: bool,
}

impl Request {
    /// A request with default parameters.
    pub fn new(model: impl Into<String>, prefix: Arc<Prefix>, messages: Vec<Message>) -> Self {
        let estimated = prefix.estimated_tokens() + messages.iter().map(Message::estimated_tokens).sum::<u64>();
        Self::sized(model.into(), prefix, Arc::new(messages), PromptSize { measured: 0, estimated })
    }

    pub(crate) fn sized(model: String, prefix: Arc<Prefix>, messages: Arc<Vec<Message>>, size: PromptSize) -> Self {
        Self {
            model,
            prefix,
            messages,
            size,
            max_tokens: DEFAULT_MAX_TOKENS,
            thinking: ThinkingChoice::default(),
            thinking_display: None,
            effort: None,
            task_budget: None,
            purpose: RequestPurpose::default(),
            partial_events: false,
        }
    }

    /// The same prompt with no room for a reply. It costs one read of the cache, and restarts the entry's lifetime.
    /// Send it only to a model that gives a [`cache_lifetime`](crate::Model::cache_lifetime).
    #[must_use]
    pub fn cache_refresh(self) -> Self {
        Self { max_tokens: 0, purpose: RequestPurpose::Background, partial_events: false, ..self }
    }

    /// Whether this is a [`cache_refresh`](Self::cache_refresh).
    pub fn is_cache_refresh(&self) -> bool {
        self.max_tokens == 0
    }

    /// Appends a message. The request still begins with the same content, so it hits the prompt cache.
    #[must_use]
    pub fn followed_by(mut self, message: Message) -> Self {
        self.size.estimated += message.estimated_tokens();
        Arc::make_mut(&mut self.messages).push(message);
        self
    }
}
