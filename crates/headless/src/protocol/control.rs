//! The lines of `--input-format stream-json`, by which a *host*, such as an Agent SDK, drives the agent.
//!
//! The manual's page on the SDKs describes each request.

use std::{collections::BTreeMap, path::PathBuf};

use agent_core::{Behavior, Block, PermissionMode, message::deserialize_content};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{McpServer, StreamMessage};

/// A line that the agent writes to its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentLine {
    /// A request that the host must answer.
    ControlRequest { request_id: String, request: AgentRequest },
    /// The answer to a request of the host's.
    ControlResponse { response: ControlResponse },
    /// The agent no longer waits for the answer to a request.
    ControlCancelRequest { request_id: String },
    /// Lines that were written to a session's file.
    #[serde(rename_all = "camelCase")]
    TranscriptMirror { file_path: String, entries: Vec<Value> },
    /// A message of the output stream.
    #[serde(untagged)]
    Message(Box<StreamMessage>),
}

/// A line that a host writes to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostLine {
    /// A prompt.
    User(HostPrompt),
    /// A request that the agent answers.
    ControlRequest { request_id: String, request: HostRequest },
    /// The answer to a request of the agent's.
    ControlResponse { response: ControlResponse },
}

/// A prompt from the host. The result echoes `uuid` and `origin`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostPrompt {
    pub message: PromptContent,
    pub uuid: Option<String>,
    pub origin: Option<Value>,
    #[serde(rename = "shouldQuery")]
    pub should_query: Option<bool>,
    #[serde(rename = "isSynthetic")]
    pub is_synthetic: Option<bool>,
    pub client_composed: Option<bool>,
}

/// A prompt's content, which JSON gives as a string or as blocks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptContent {
    #[serde(deserialize_with = "deserialize_content")]
    pub content: Vec<Block>,
}

/// A request from the host to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
#[non_exhaustive]
pub enum HostRequest {
    /// Configures the agent, before the first prompt.
    Initialize(Box<Initialize>),
    /// Ends the running turn.
    Interrupt { cancel_queued: Option<bool> },
    /// Changes the permission mode.
    SetPermissionMode { mode: PermissionMode },
    /// Changes the model.
    SetModel { model: Option<String> },
    /// Changes the thinking budget.
    SetMaxThinkingTokens { max_thinking_tokens: Option<u64> },
    /// Asks how full the context window is.
    GetContextUsage,
    /// Asks for the state of the MCP servers.
    McpStatus,
    /// Reconnects an MCP server.
    #[serde(rename_all = "camelCase")]
    McpReconnect { server_name: String },
    /// Enables or disables an MCP server.
    #[serde(rename_all = "camelCase")]
    McpToggle { server_name: String, enabled: bool },
    /// Replaces the MCP servers that earlier such requests named, and those that run in the host.
    McpSetServers { servers: Map<String, Value> },
    /// Delivers a message from an MCP server that runs in the host.
    McpMessage { server_name: String, message: Value },
    /// Stops a background command or a subagent.
    StopTask { task_id: String },
    /// Changes settings from the next request or tool call on.
    ApplyFlagSettings { settings: Map<String, Value> },
    /// Undoes the changes to files since a prompt.
    RewindFiles { user_message_id: String, dry_run: Option<bool> },
    /// A request that this version does not support.
    #[serde(other)]
    Unknown,
}

/// The host's configuration of the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    pub system_prompt: Option<Vec<String>>,
    pub append_system_prompt: Option<String>,
    pub json_schema: Option<Value>,
    pub agents: Option<Map<String, Value>>,
    pub skills: Option<Vec<String>>,
    pub title: Option<String>,
    pub plugins: Option<Vec<HostPlugin>>,
    pub mcp_servers: Option<Map<String, Value>>,
    pub sdk_mcp_servers: Option<Vec<String>>,
    pub sdk_mcp_server_configs: Option<Map<String, Value>>,
    pub settings: Option<Map<String, Value>>,
    pub tool_aliases: Option<Map<String, Value>>,
    pub prompt_suggestions: Option<bool>,
    pub forward_subagent_text: Option<bool>,
    pub hooks: Option<BTreeMap<String, Vec<HostHooks>>>,
}

/// A plugin folder that the host wants loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostPlugin {
    pub path: PathBuf,
    pub skip_mcp_discovery: Option<bool>,
}

/// Hooks that run in the host. `timeout` is in seconds, and `on_failure` is `continue` or `block`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostHooks {
    pub matcher: Option<String>,
    pub hook_callback_ids: Vec<String>,
    pub timeout: Option<f64>,
    pub on_failure: Option<String>,
}

/// A request from the agent to the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentRequest {
    /// A permission prompt.
    CanUseTool {
        tool_name: String,
        input: Value,
        tool_use_id: String,
        decision_reason: String,
        permission_suggestions: Vec<PermissionSuggestion>,
        #[serde(skip_serializing_if = "Option::is_none")]
        blocked_path: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        agent_id: Option<String>,
    },
    /// Runs one of the host's hooks.
    HookCallback { callback_id: String, tool_use_id: Option<String>, input: Value },
    /// Delivers a message to an MCP server that runs in the host.
    McpMessage { server_name: String, message: Value },
    /// An MCP server's question for the user. `mode` is `form` or `url`.
    Elicitation {
        mcp_server_name: String,
        message: String,
        mode: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        url: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        requested_schema: Option<Value>,
    },
}

/// The rules that would allow a tool call, which the host can send back in `updatedPermissions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "addRules")]
pub struct PermissionSuggestion {
    pub behavior: Behavior,
    pub destination: String,
    pub rules: Vec<PermissionRule>,
}

/// A rule such as `Bash(make)`, split into its tool and its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRule {
    pub tool_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_content: Option<String>,
}

/// The answer to a request. `request_id` is the request's own, of whatever JSON type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum ControlResponse {
    /// The request succeeded.
    Success { request_id: Value, response: ResponseBody },
    /// The request failed.
    Error { request_id: Value, error: String },
}

/// The body of a successful answer. It has no tag, and is recognised by its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ResponseBody {
    /// Answers [`HostRequest::Initialize`].
    Initialize(Box<Capabilities>),
    /// Answers [`HostRequest::GetContextUsage`].
    ContextUsage(Box<ContextReport>),
    /// Answers [`HostRequest::McpStatus`].
    #[serde(rename_all = "camelCase")]
    McpStatus { mcp_servers: Vec<McpServerDetails> },
    /// Answers [`HostRequest::McpSetServers`]. `errors` says why each server that is not connected is not.
    McpSetServers { added: Vec<String>, removed: Vec<String>, errors: std::collections::BTreeMap<String, String> },
    /// Answers [`HostRequest::Interrupt`], with the `uuid`s of prompts.
    Interrupt {
        still_queued: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cancelled: Option<Vec<String>>,
    },
    /// Answers [`HostRequest::SetPermissionMode`].
    PermissionMode { mode: PermissionMode },
    /// Answers [`HostRequest::SetModel`].
    Model { model: String },
    /// Answers [`HostRequest::RewindFiles`].
    Rewind(RewindReport),
    /// The agent's empty answer to any other request, or an answer of the host's.
    Other(Map<String, Value>),
}

/// What a rewind changed, or would change. Only a dry run reports its failure here, in `error`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RewindReport {
    pub can_rewind: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub files_changed: Vec<String>,
    pub insertions: u64,
    pub deletions: u64,
}

/// What the agent offers, and which parts of `initialize` it has applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    pub commands: Vec<Command>,
    pub agents: Vec<Subagent>,
    pub models: Vec<ModelChoice>,
    pub output_style: String,
    pub available_output_styles: Vec<String>,
    pub account: Account,
    pub claude_code_version: String,
    pub hooks_applied: bool,
    pub hook_on_failure_supported: bool,
    pub mcp_servers_applied: bool,
    pub plugins_applied: bool,
    pub settings_applied: bool,
}

/// A slash command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub name: String,
    pub description: String,
    pub argument_hint: String,
}

/// A kind of subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub name: String,
    pub description: String,
}

/// A model that the host can choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelChoice {
    pub value: String,
    pub display_name: String,
    pub description: String,
}

/// Where the agent's credential came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub api_key_source: String,
}

/// How full the context window is. The SDKs require the last five fields, which are always empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextReport {
    pub categories: Vec<ContextCategory>,
    pub total_tokens: u64,
    pub max_tokens: u64,
    pub raw_max_tokens: u64,
    pub percentage: u64,
    pub model: String,
    pub is_auto_compact_enabled: bool,
    pub grid_rows: Vec<Value>,
    pub memory_files: Vec<Value>,
    pub mcp_tools: Vec<Value>,
    pub agents: Vec<Value>,
    pub api_usage: Value,
}

/// A share of the context window. `kind` is `used` or `free`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextCategory {
    pub id: String,
    pub name: String,
    pub tokens: u64,
    pub kind: String,
    pub color: String,
}

/// An MCP server, with its tools if it is connected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpServerDetails {
    #[serde(flatten)]
    pub server: McpServer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_info: Option<McpServerVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<McpTool>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The name and version that an MCP server reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServerVersion {
    pub name: String,
    pub version: String,
}

/// An MCP server's tool. The one annotation is `readOnly`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpTool {
    pub name: String,
    pub description: String,
    pub annotations: BTreeMap<String, bool>,
}
