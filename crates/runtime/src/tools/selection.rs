//! Which tools `--tools` and agent definitions let a conversation have.

use std::sync::Arc;

use agent_core::{
    Tool, ToolSource, async_trait,
    subagent::AgentDefinition,
    tool::{
        current_tool_name,
        names::{BASH, EDIT, GIVE_UP, GLOB, GREP, READ, TASK_OUTPUT},
    },
};
use agent_permissions::McpPrefixes;

use crate::sources::Sources;

/// The tools that `--bare` offers, unless `--tools` says otherwise.
const BARE_TOOLS: [&str; 7] = [BASH, EDIT, GIVE_UP, GLOB, GREP, READ, TASK_OUTPUT];

#[derive(Clone)]
pub(crate) struct ToolSelection {
    /// The list of `--tools`, which limits only built-in tools.
    built_in: Option<Vec<String>>,
    /// The `tools` list of this conversation's agent and of each agent above it. A tool must be on all of them.
    of_agents: Vec<Vec<String>>,
    /// The MCP tool that answers permission prompts. It is never offered, so that the model cannot influence it.
    permission_tool: Option<String>,
    mcp_prefixes: McpPrefixes,
}

impl ToolSelection {
    pub(super) fn resolve(Sources { options, .. }: &Sources, mcp_prefixes: &McpPrefixes) -> Self {
        Self {
            built_in: options.tools.clone().or_else(|| options.bare.then(|| BARE_TOOLS.map(str::to_owned).into())),
            of_agents: Vec::new(),
            permission_tool: options.permission_tool().map(str::to_owned),
            mcp_prefixes: mcp_prefixes.clone(),
        }
    }

    /// Narrows the selection to the agent's `tools`, if it has that list, and the tools of its `mcpServers`.
    pub(crate) fn narrowed(mut self, agent: &AgentDefinition) -> Self {
        if let Some(tools) = &agent.tools {
            self.of_agents.push(tools.iter().cloned().chain(server_patterns(agent)).collect());
        }
        self
    }

    pub(super) fn has(&self, tool: &str) -> bool {
        self.of_agents.iter().all(|list| self.is_listed(list, tool)) && self.permission_tool.as_deref() != Some(tool)
    }

    pub(crate) fn has_built_in(&self, tool: &str) -> bool {
        self.has(tool) && self.built_in.as_ref().is_none_or(|list| self.is_listed(list, tool))
    }

    /// An entry may be a tool's name, a rule such as `Bash(git *)`, a whole MCP server, or `*`.
    fn is_listed(&self, list: &[String], tool: &str) -> bool {
        list.iter().filter_map(|entry| entry.split('(').next()).any(|name| {
            let server_prefix = name.starts_with("mcp__").then(|| format!("{}__", name.trim_end_matches("__*")));
            let is_of_server =
                |prefix: String| tool.starts_with(&prefix) && self.mcp_prefixes.is_same_server(name, tool);
            name == tool || name == "*" || current_tool_name(name) == tool || server_prefix.is_some_and(is_of_server)
        })
    }

    /// A source that offers only the selected tools of `source`.
    pub(crate) fn filter(&self, source: Arc<dyn ToolSource>) -> Arc<dyn ToolSource> {
        Arc::new(FilteredSource { source, selection: self.clone() })
    }
}

/// A pattern for the tools of each MCP server that the agent names or declares.
#[cfg(feature = "mcp")]
fn server_patterns(agent: &AgentDefinition) -> impl Iterator<Item = String> {
    let names = crate::project::mcp_entries(agent).flat_map(|entry| match entry.as_object() {
        Some(declared) => declared.keys().cloned().collect(),
        None => agent_core::permission::split_rule_list(entry.as_str().unwrap_or_default()),
    });
    names.map(|name| agent_mcp::McpServers::tool_prefix(&name) + "*")
}

#[cfg(not(feature = "mcp"))]
fn server_patterns(_: &AgentDefinition) -> Option<String> {
    None
}

struct FilteredSource {
    source: Arc<dyn ToolSource>,
    selection: ToolSelection,
}

#[async_trait]
impl ToolSource for FilteredSource {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.source.tools().await;
        tools.retain(|tool| self.selection.has(&tool.spec().name));
        tools
    }

    fn is_stale(&self) -> bool {
        self.source.is_stale()
    }
}
