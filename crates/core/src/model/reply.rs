use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, Message, Money, Role, Usage};

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model had finished.
    EndTurn,
    /// The model wrote a stop sequence.
    StopSequence,
    /// The model wants its tool calls run.
    ToolUse,
    /// The reply reached `max_tokens`.
    MaxTokens,
    /// The server paused a long turn.
    PauseTurn,
    /// The model refused.
    Refusal,
    /// The reply reached the end of the window.
    ModelContextWindowExceeded,
    /// The reply broke a strict schema.
    SchemaEnforcementFailed,
    /// The server compacted the conversation.
    Compaction,
    /// The server ran out of time.
    ServerTimeout,
    /// A reason that this version does not know.
    #[serde(untagged)]
    Other(String),
}

/// A model's complete answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The server's id for the message.
    pub id: String,
    /// The model that served the reply, by the name under which it was requested.
    pub model: String,
    /// The reply's content.
    pub message: Message,
    /// Why the model stopped.
    pub stop_reason: StopReason,
    /// The API's `stop_details`, or null.
    pub stop_details: Value,
    /// The tokens that the request used.
    pub usage: Usage,
    /// The request's cost, if it was metered and the price is known.
    pub cost: Option<Money>,
    /// Whether the budget lowered the request's `max_tokens`.
    pub limited_by_budget: bool,
    /// If it did, the size of a prompt that the money left would pay for.
    #[serde(skip)]
    pub affordable_tokens: Option<u64>,
    /// The server's id for the request.
    pub request_id: Option<String>,
}

impl Reply {
    /// A reply of these blocks whose stop reason is `tool_use` if it has tool calls, and otherwise `end_turn`.
    pub fn new(model: impl Into<String>, content: Vec<Block>) -> Self {
        let message = Message::new(Role::Assistant, content);
        let stop_reason = if message.tool_uses().next().is_some() { StopReason::ToolUse } else { StopReason::EndTurn };
        Self {
            id: String::new(),
            model: model.into(),
            message,
            stop_reason,
            stop_details: Value::Null,
            usage: Usage::default(),
            cost: None,
            limited_by_budget: false,
            affordable_tokens: None,
            request_id: None,
        }
    }
}
