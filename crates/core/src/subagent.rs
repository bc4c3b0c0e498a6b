//! Subagent definitions, and the trait that starts one.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use crate::{Effort, PartError, PermissionMode, Scope, TurnResult};

/// Runs subagents.
#[async_trait]
pub trait Spawner: Send + Sync {
    /// The kinds of subagent on offer. The first is the default.
    fn kinds(&self) -> Vec<AgentDefinition>;

    /// Runs a subagent to its end, with the scope's events and cancellation. An error is shown to the model.
    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError>;
}

/// A kind of subagent. JSON gives it in the shape of `--agents`, where the name is the key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentDefinition {
    /// The subagent's name.
    #[serde(default)]
    pub name: String,
    /// When the model should use the subagent.
    pub description: String,
    /// The subagent's system prompt.
    pub prompt: String,
    /// The subagent's tools; all of its parent's if `None`.
    pub tools: Option<Vec<String>>,
    /// Rules that deny the subagent's tool calls.
    pub disallowed_tools: Option<Vec<String>>,
    /// The subagent's model; its parent's if `None` or `inherit`.
    pub model: Option<String>,
    /// The subagent's effort.
    pub effort: Option<Effort>,
    /// The subagent's permission mode, which applies only if it is stricter than its parent's.
    pub permission_mode: Option<PermissionMode>,
    /// The most rounds that the subagent may take.
    pub max_turns: Option<u32>,
    /// The skills that the subagent starts with.
    pub skills: Option<Vec<String>>,
    /// Whether the subagent runs in the background unless the tool call says otherwise.
    pub background: Option<bool>,
    /// Hooks for the subagent and its own subagents, written as in settings.
    pub hooks: Option<Value>,
    /// The subagent's MCP servers: a list of names of the run's servers, and of objects in the shape of `mcpServers`.
    pub mcp_servers: Option<Value>,
    /// Where the subagent keeps notes between runs, if it does.
    pub memory: Option<MemoryScope>,
    /// Text that comes before the first prompt when this definition is used for the main conversation.
    pub initial_prompt: Option<String>,
    /// Where the subagent works, if not in its parent's folder.
    pub isolation: Option<Isolation>,
}

impl AgentDefinition {
    /// The definition of this name. If only one fits, the name may be in another case or lack its plugin's prefix.
    pub fn find<'a>(kinds: &'a [Self], name: &str) -> Option<&'a Self> {
        let fits = |kind: &&Self| kind.name.rsplit(':').next().is_some_and(|short| short.eq_ignore_ascii_case(name));
        let mut fitting = kinds.iter().filter(fits);
        kinds.iter().find(|kind| kind.name == name).or_else(|| fitting.next().filter(|_| fitting.next().is_none()))
    }
}

/// Keeps a subagent's changes apart from its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Isolation {
    /// The subagent works in a git worktree of its own.
    Worktree,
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
    /// The id of the tool call that starts the subagent.
    pub call_id: String,
    /// The name of the subagent's definition.
    pub kind: String,
    /// The subagent's task.
    pub prompt: String,
    /// A model in place of the definition's.
    pub model: Option<String>,
    /// An effort in place of the definition's.
    pub effort: Option<Effort>,
    /// An isolation in place of the definition's.
    pub isolation: Option<Isolation>,
}
