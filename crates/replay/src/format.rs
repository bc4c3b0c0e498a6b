//! The lines of a recording. Every later version must read what this one writes.

use std::collections::BTreeMap;

use agent_core::{
    Block, ModelError, ModelErrorKind, Money, Reply, Request, RequestPurpose, StopReason, SubagentTask, Usage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Surroundings, compare::CallResult};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 1;

/// The first line of a recording.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub agent_recording: u64,
    #[serde(default)]
    pub folders: BTreeMap<String, String>,
}

/// Every line after the header: what identifies one request, and its outcome.
#[derive(Serialize, Deserialize)]
pub(crate) struct Exchange {
    /// Counts the prompts, from 1.
    pub turn: u32,
    /// `None` in the main conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<Subagent>,
    pub request: RequestKey,
    #[serde(flatten)]
    pub answer: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Subagent {
    pub number: u32,
    pub kind: String,
    /// The id of the call that started it.
    pub call: String,
    /// A hash of the subagent's prompt.
    pub task: String,
}

impl Subagent {
    pub(crate) fn new(number: u32, task: &SubagentTask, surroundings: &Surroundings) -> Self {
        Self { number, kind: task.kind.clone(), call: task.call_id.clone(), task: surroundings.digest(&task.prompt) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum RequestKey {
    /// A round of a conversation, with the results of the round before.
    Round {
        #[serde(default)]
        results: Vec<CallResult>,
    },
    /// A summary of a conversation, or a side question on it.
    Summary,
    /// Any other request, identified by hashes of its system prompt and of its last message.
    #[serde(rename = "aside")]
    Side { job: String, question: String },
}

impl RequestKey {
    pub(crate) fn of(request: &Request, in_conversation: bool, surroundings: &Surroundings) -> Self {
        match request.purpose {
            RequestPurpose::Main if in_conversation => {
                Self::Round { results: CallResult::newest_in(request, surroundings) }
            }
            RequestPurpose::Summary if in_conversation => Self::Summary,
            _ => Self::Side {
                job: surroundings.digest(&request.prefix.system().fixed),
                question: surroundings.digest(&request.messages.last().map(|last| last.text()).unwrap_or_default()),
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Reply(Box<StoredReply>),
    Error(StoredError),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredReply {
    #[serde(default)]
    id: String,
    model: String,
    pub content: Vec<Value>,
    stop_reason: StopReason,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    stop_details: Value,
    #[serde(default)]
    usage: Usage,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    limited_by_budget: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    affordable_tokens: Option<u64>,
    /// Why a call's arguments could not be read, by the call's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    input_errors: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredError {
    kind: StoredErrorKind,
    message: String,
    status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    affordable_tokens: Option<u64>,
}

/// The differences between errors that still matter once retries and fallbacks are used up.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredErrorKind {
    PromptTooLong { tokens: Option<u64>, limit: Option<u64> },
    ThinkingRejected,
    MediaRejected,
    BudgetExhausted,
    Refusal,
    Transient,
    Permanent,
}

impl Outcome {
    pub(crate) fn of(outcome: &Result<Reply, ModelError>) -> Self {
        match outcome {
            Ok(reply) => Self::Reply(Box::new(StoredReply {
                id: reply.id.clone(),
                model: reply.model.clone(),
                content: reply.message.content().iter().map(|block| serde_json::json!(block)).collect(),
                stop_reason: reply.stop_reason.clone(),
                stop_details: reply.stop_details.clone(),
                usage: reply.usage.clone(),
                limited_by_budget: reply.limited_by_budget,
                affordable_tokens: reply.affordable_tokens,
                input_errors: (reply.message.tool_uses())
                    .filter_map(|call| Some((call.id.clone(), call.input_error.clone()?)))
                    .collect(),
            })),
            Err(error) => {
                let kind = match error.kind {
                    ModelErrorKind::PromptTooLong { tokens, limit } => StoredErrorKind::PromptTooLong { tokens, limit },
                    ModelErrorKind::ThinkingRejected => StoredErrorKind::ThinkingRejected,
                    ModelErrorKind::MediaRejected => StoredErrorKind::MediaRejected,
                    ModelErrorKind::BudgetExhausted => StoredErrorKind::BudgetExhausted,
                    ModelErrorKind::Refusal => StoredErrorKind::Refusal,
                    _ if error.is_transient() => StoredErrorKind::Transient,
                    _ => StoredErrorKind::Permanent,
                };
                Self::Error(StoredError {
                    kind,
                    message: error.message.clone(),
                    status: error.status,
                    affordable_tokens: error.affordable_tokens,
                })
            }
        }
    }

    pub(crate) fn into_result(self) -> Result<Reply, ModelError> {
        match self {
            Self::Reply(stored) => Ok(stored.into_reply()),
            Self::Error(StoredError { kind, message, status, affordable_tokens }) => {
                let kind = match kind {
                    StoredErrorKind::PromptTooLong { tokens, limit } => ModelErrorKind::PromptTooLong { tokens, limit },
                    StoredErrorKind::ThinkingRejected => ModelErrorKind::ThinkingRejected,
                    StoredErrorKind::MediaRejected => ModelErrorKind::MediaRejected,
                    StoredErrorKind::BudgetExhausted => ModelErrorKind::BudgetExhausted,
                    StoredErrorKind::Refusal => ModelErrorKind::Refusal,
                    StoredErrorKind::Transient => ModelErrorKind::Server,
                    StoredErrorKind::Permanent => ModelErrorKind::InvalidRequest,
                };
                let mut error = ModelError::new(kind, format!("{message} (as recorded)"));
                (error.status, error.affordable_tokens) = (status, affordable_tokens);
                Err(error)
            }
        }
    }
}

impl StoredReply {
    fn into_reply(self) -> Reply {
        let blocks = self.content.into_iter().map(|value| {
            let mut block = Block::deserialize(&value).unwrap_or(Block::Other(value));
            if let Block::ToolUse(call) = &mut block {
                call.input_error = self.input_errors.get(&call.id).cloned();
            }
            block
        });
        let mut reply = Reply::new(self.model, blocks.collect());
        reply.id = self.id;
        reply.stop_reason = self.stop_reason;
        reply.stop_details = self.stop_details;
        // The counts stay, since they decide when compaction happens.
        reply.usage = self.usage;
        reply.cost = Some(Money::ZERO);
        reply.limited_by_budget = self.limited_by_budget;
        reply.affordable_tokens = self.affordable_tokens;
        reply
    }
}
