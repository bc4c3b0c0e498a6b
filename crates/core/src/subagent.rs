//! Subagent definitions, and the trait that starts one.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use crate::{Effort, PartError, PermissionMode, Scope, TurnResult};

/// Runs subagents.
#[async_trait]
pub trait Spawner: Send + Sync {
    /// The kinds on offer. The first is the default.
    fn kinds(&self) -> Vec<AgentDefinition>;

    /// Runs one to its end, reporting to the scope's events and obeying its cancellation. The error is for the model.
    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError>;
}

/// A kind of subagent. JSON gives it in the shape of `--agents`, where the name is the key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentDefinition {
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Its system prompt.
    pub prompt: String,
    /// The tools that it has; all of its parent's if `None`.
    pub tools: Option<Vec<String>>,
    /// Rules that deny it calls.
    pub disallowed_tools: Option<Vec<String>>,
    /// Its model; its parent's if `None` or `inherit`.
    pub model: Option<String>,
    /// Its effort.
    pub effort: Option<Effort>,
    /// Its mode, where that is stricter than its parent's.
    pub permission_mode: Option<PermissionMode>,
    /// The most rounds that it may take.
    pub max_turns: Option<u32>,
    /// Skills that it starts with.
    pub skills: Option<Vec<String>>,
    /// Whether it runs in the background unless the call says otherwise.
    pub background: Option<bool>,
    /// Hooks that hold for it and its own subagents, as in settings.
    pub hooks: Option<Value>,
    /// Its MCP servers: a list of the run's, by name, and of objects that declare its own as `mcpServers` does.
    pub mcp_servers: Option<Value>,
    /// Where it keeps notes between runs, if it does.
    pub memory: Option<MemoryScope>,
    /// What comes before the first prompt when the main conversation takes it on.
    pub initial_prompt: Option<String>,
}

/// Who shares a subagent's notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemoryScope {
    /// All of the user's projects.
    User,
    /// Everybody who has the checkout.
    Project,
    /// This copy of the checkout alone.
    Local,
}

/// One job for a subagent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubagentTask {
    /// The id of the running subagent.
    pub id: String,
    /// The id of the call that starts it.
    pub call_id: String,
    /// The name of its definition.
    pub kind: String,
    /// What it is to do.
    pub prompt: String,
    /// A model in place of its definition's.
    pub model: Option<String>,
    /// An effort in place of its definition's.
    pub effort: Option<Effort>,
}
