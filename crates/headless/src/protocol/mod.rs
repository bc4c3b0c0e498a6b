//! The JSON of `--output-format json` and `stream-json`, as types that both write and parse it.
//!
//! The fields are described in the manual's page on output. Any version may add some, so match with `..`.

#![expect(missing_docs, reason = "the fields have the protocol's names, which the manual describes")]

pub mod control;

use std::collections::BTreeMap;

use agent_core::{
    Block, Id, Message, PermissionMode, Role, StopReason, Tokens,
    compaction::CompactionTrigger,
    event::{RoundReason, TaskStatus},
    hook::HookPoint,
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The version of Claude Code whose protocol this crate speaks. The SDKs choose features by it.
pub const PROTOCOL_VERSION: &str = "2.1.358";

/// One line of the stream. `--output-format json` prints only the last, whose kind is [`MessageKind::Result`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamMessage {
    #[serde(flatten)]
    pub kind: MessageKind,
    pub uuid: Id,
    pub session_id: Id,
}

/// A message's content, by its `type`. `parent_tool_use_id` is the tool call that started the sending subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum MessageKind {
    /// One block of a model's reply.
    Assistant(AssistantMessage),
    /// A tool result, or a prompt.
    User(UserMessage),
    /// An event of the model's stream, as the API sent it.
    StreamEvent { event: Value, parent_tool_use_id: Option<String> },
    /// A report on the run itself.
    System {
        #[serde(flatten)]
        event: SystemEvent,
        #[serde(skip_serializing_if = "Option::is_none")]
        parent_tool_use_id: Option<String>,
    },
    /// The result that ends a turn.
    Result(Box<ResultMessage>),
    /// A one-line summary of a batch of tool calls.
    ToolUseSummary { summary: String, preceding_tool_use_ids: Vec<String> },
    /// A prompt that the user might give next.
    PromptSuggestion { suggestion: String },
    /// The conversation was cleared, and continues as another session.
    ConversationReset { new_conversation_id: Id },
    /// A message that this version cannot parse, such as one from a later version.
    #[serde(untagged)]
    Other(Value),
}

impl From<SystemEvent> for MessageKind {
    fn from(event: SystemEvent) -> Self {
        Self::System { event, parent_tool_use_id: None }
    }
}

/// One block of a reply. An API failure is reported as a reply of the model `<synthetic>`, with its kind in `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub message: ApiMessage,
    pub parent_tool_use_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_message_uuid: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A reply in the shape of the Messages API. The stop fields are null, because only the result reports them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "message")]
pub struct ApiMessage {
    pub id: String,
    pub role: Role,
    pub model: String,
    pub content: Vec<Block>,
    pub stop_reason: Option<StopReason>,
    pub stop_sequence: Option<String>,
    pub usage: ApiUsage,
}

/// Token counts, written as the API's `usage` object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiUsage(#[serde(with = "api_usage")] pub Tokens);

/// A tool result or a prompt. `is_replay` marks the host's own prompt, and `is_synthetic` the engine's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    pub message: Message,
    pub parent_tool_use_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_use_result: Option<Value>,
    #[serde(rename = "isReplay", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    #[serde(rename = "isSynthetic", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_synthetic: bool,
}

/// The content of a `system` message, by its `subtype`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SystemEvent {
    /// A turn begins.
    Init(Box<Init>),
    /// Something needs attention, though the run continues.
    Notice { message: String },
    /// `status` is `requesting`, `compacting` or null. `compact_result` is `success` or `failed`.
    Status {
        status: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        compact_result: Option<String>,
        #[serde(rename = "permissionMode", skip_serializing_if = "Option::is_none")]
        permission_mode: Option<PermissionMode>,
    },
    /// The model gets another request, for a reason other than tool results.
    Continuation { reason: RoundReason },
    /// An attempt failed and will be retried.
    ApiRetry {
        attempt: u32,
        max_retries: u32,
        retry_delay_ms: u64,
        #[serde(flatten)]
        failure: ApiFailure,
    },
    /// The request moves to a fallback model.
    ModelFallback {
        from_model: String,
        to_model: String,
        #[serde(flatten)]
        failure: ApiFailure,
    },
    /// An attempt was charged.
    RequestCost { model: String, usage: ApiUsage, cost_usd: Option<f64>, estimated: bool },
    /// History was compacted.
    CompactBoundary { compact_metadata: CompactMetadata },
    /// A tool call was denied.
    PermissionDenied { tool_name: String, tool_use_id: String, message: String, allow_rules: Vec<String> },
    /// A check's command has run.
    Check(CheckResult),
    /// A hook begins to run.
    HookStarted { hook_id: Id, hook_name: String, hook_event: HookPoint },
    /// A slow hook has printed this so far.
    HookProgress(HookOutput),
    /// A hook has ended. `outcome` is `success` or `error`.
    HookResponse {
        #[serde(flatten)]
        output: HookOutput,
        outcome: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<String>,
    },
    /// A background command (`task_type` is `local_bash`) or a subagent (`local_agent`) has started.
    TaskStarted {
        task_id: String,
        tool_use_id: String,
        description: String,
        task_type: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        subagent_type: Option<String>,
    },
    /// A subagent has started a tool call.
    TaskProgress { task_id: String, tool_use_id: String, description: String, usage: TaskUsage, last_tool_name: String },
    /// A task's state has changed.
    TaskUpdated { task_id: String, patch: TaskPatch },
    /// A task has ended.
    TaskNotification {
        task_id: String,
        tool_use_id: String,
        status: TaskStatus,
        output_file: String,
        summary: String,
        usage: TaskUsage,
    },
    /// The agent is now `running`, `idle`, or waiting for the host (`requires_action`).
    SessionStateChanged {
        state: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        sdk_host_only: bool,
    },
}

/// The model, tools and extensions with which a turn begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Init {
    pub cwd: String,
    pub model: String,
    pub tools: Vec<String>,
    #[serde(rename = "permissionMode")]
    pub permission_mode: PermissionMode,
    pub slash_commands: Vec<String>,
    pub claude_code_version: String,
    #[serde(flatten)]
    pub facts: InitFacts,
}

/// The part of [`Init`] that the engine does not know, for [`Encoder::set_facts`](crate::Encoder::set_facts).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InitFacts {
    pub mcp_servers: Vec<McpServer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp_server_errors: Vec<McpServerError>,
    pub skills: Vec<String>,
    pub agents: Vec<String>,
    pub plugins: Vec<Plugin>,
    #[serde(rename = "apiKeySource")]
    pub api_key_source: String,
    pub output_style: String,
    #[serde(rename = "agent_version")]
    pub version: String,
    pub capabilities: Vec<String>,
}

impl Default for InitFacts {
    fn default() -> Self {
        Self {
            mcp_servers: Vec::new(),
            mcp_server_errors: Vec::new(),
            skills: Vec::new(),
            agents: Vec::new(),
            plugins: Vec::new(),
            api_key_source: "none".to_owned(),
            output_style: "default".to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            capabilities: Vec::new(),
        }
    }
}

/// An MCP server. `status` is `connected`, `failed`, `needs-auth`, `pending` or `disabled`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub status: String,
}

/// Why an MCP server cannot be used. `type` is the server's status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServerError {
    pub name: String,
    pub r#type: String,
    pub message: String,
}

/// A plugin that was loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub name: String,
    pub path: String,
}

/// Why an attempt failed. `error` is the kind of failure, such as `rate_limit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiFailure {
    pub error_status: Option<u16>,
    pub error: String,
    pub message: String,
}

/// The sizes around a compaction. `trigger` is `manual` or `auto`, and `cause` is more exact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompactMetadata {
    pub trigger: String,
    pub cause: CompactionTrigger,
    pub pre_tokens: u64,
    pub post_tokens: u64,
}

/// One run of a check's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
}

/// What a hook has printed. `output` is `stdout` followed by `stderr`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookOutput {
    pub hook_id: Id,
    pub hook_name: String,
    pub hook_event: HookPoint,
    pub output: String,
    pub stdout: String,
    pub stderr: String,
}

/// What a task has used so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskUsage {
    pub total_tokens: u64,
    pub tool_uses: u64,
    pub duration_ms: u64,
}

/// A task's new state: `completed`, `failed` or `killed`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskPatch {
    pub status: String,
}

/// The result of a turn. Test `is_error`, because an API failure has the subtype `success` too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultMessage {
    pub subtype: String,
    pub is_error: bool,
    pub terminal_reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// Present for an API failure only, and null if that had no HTTP status.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub api_error_status: Option<Option<u16>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_text: Option<String>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub structured_output: Option<Value>,
    pub stop_reason: Option<StopReason>,
    pub duration_ms: u64,
    pub duration_api_ms: u64,
    pub num_turns: u32,
    pub total_cost_usd: Option<f64>,
    /// Present only if a part of the total is an estimate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_estimated: bool,
    pub usage: ApiUsage,
    #[serde(rename = "modelUsage")]
    pub model_usage: BTreeMap<String, ModelUsage>,
    pub permission_denials: Vec<PermissionDenial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<RefusedHost>,
    pub files_changed: Vec<String>,
    pub checks: Vec<CheckResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_message_uuid: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub user_message_uuids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Value>,
}

/// How one of a turn's attempts ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptOutcome {
    pub model: String,
    pub terminal_reason: String,
    pub error: Option<String>,
    pub cost_usd: Option<f64>,
    pub patch: Option<String>,
}

/// A host that the sandbox refused, and the flag that allows it unless a setting denies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedHost {
    pub host: String,
    pub flag: String,
}

/// One model's share of a session's totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub web_search_requests: u64,
    #[serde(rename = "costUSD")]
    pub cost_usd: Option<f64>,
    pub context_window: u64,
    pub max_output_tokens: u64,
}

/// A denied tool call, and the rules that would have allowed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermissionDenial {
    pub tool_name: String,
    pub tool_use_id: String,
    pub tool_input: Value,
    pub reason: String,
    pub allow_rules: Vec<String>,
}

/// Parses a field that is present as `Some`, even if it is null.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

mod api_usage {
    use super::{Deserialize, Deserializer, Serialize, Tokens, Value};

    pub(super) fn serialize<S: serde::Serializer>(tokens: &Tokens, serializer: S) -> Result<S::Ok, S::Error> {
        tokens.to_api().serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tokens, D::Error> {
        Value::deserialize(deserializer).map(|usage| Tokens::from_api(&usage))
    }
}
