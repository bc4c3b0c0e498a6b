//! Which tools a conversation gets.

use std::sync::Arc;

use agent_core::{AttachmentSource, PromptExpander, Tool, ToolSource, async_trait, tool::current_tool_name};
use agent_permissions::{McpPrefixes, Policy};
use agent_tools::{FileTools, GiveUp};

use crate::config::Config;

/// What `--bare` offers, unless `--tools` says otherwise.
const BARE_TOOLS: [&str; 6] = ["Bash", "Edit", GiveUp::NAME, "Glob", "Grep", "Read"];

/// What offers tools, notes and commands together, as MCP servers do.
pub(crate) trait Extension: ToolSource + AttachmentSource + PromptExpander {}

/// `stdio` names the host, which comes as the caller's own approver.
pub(crate) fn permission_tool(config: &Config) -> Option<&str> {
    config.options.permission_prompt_tool.as_deref().filter(|tool| *tool != "stdio")
}

/// Lists of tool names, each of which a tool must be on.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// Says nothing of MCP tools or the caller's own.
    built_in: Option<Vec<String>>,
    any: Vec<Vec<String>>,
    /// The tool that decides about calls. A model that could call it might talk it round.
    permission_tool: Option<String>,
    mcp_prefixes: McpPrefixes,
}

impl Selection {
    pub(crate) fn of(config: &Config) -> Self {
        let when_bare = || config.options.bare.then(|| BARE_TOOLS.map(str::to_owned).into());
        let permission_tool = permission_tool(config).map(str::to_owned);
        Self {
            built_in: config.options.tools.clone().or_else(when_bare),
            any: Vec::new(),
            permission_tool,
            mcp_prefixes: config.mcp_prefixes.clone(),
        }
    }

    pub(crate) fn narrowed(mut self, tools: Option<&[String]>) -> Self {
        self.any.extend(tools.map(<[String]>::to_vec));
        self
    }

    fn has(&self, tool: &str) -> bool {
        self.any.iter().all(|list| names(list, tool, &self.mcp_prefixes))
            && self.permission_tool.as_deref() != Some(tool)
    }

    pub(crate) fn has_built_in(&self, tool: &str) -> bool {
        self.has(tool) && self.built_in.as_ref().is_none_or(|list| names(list, tool, &self.mcp_prefixes))
    }
}

/// An entry may be a rule such as `Bash(git *)`, a whole MCP server, or `*`.
fn names(list: &[String], tool: &str, servers: &McpPrefixes) -> bool {
    list.iter().filter_map(|entry| entry.split('(').next()).any(|name| {
        let server_prefix = name.starts_with("mcp__").then(|| format!("{}__", name.trim_end_matches("__*")));
        name == tool
            || name == "*"
            || current_tool_name(name) == tool
            || server_prefix.is_some_and(|prefix| tool.starts_with(&prefix) && servers.is_same_server(name, tool))
    })
}

/// The tools that all conversations of an agent share.
pub(crate) struct Toolbox {
    pub files: FileTools,
    pub built_in: Vec<Arc<dyn Tool>>,
    pub callers: Vec<Arc<dyn Tool>>,
    pub source: Option<Arc<dyn ToolSource>>,
}

impl Toolbox {
    pub(crate) fn tools(&self, selection: &Selection, policy: &Policy) -> Vec<Arc<dyn Tool>> {
        let files = self.files.clone().policy(Arc::new(policy.clone())).all();
        let mut tools: Vec<_> = files.into_iter().chain(self.built_in.iter().cloned()).collect();
        tools.retain(|tool| selection.has_built_in(&tool.spec().name));
        if !selection.has_built_in("Bash") && !selection.has_built_in("Agent") {
            tools.retain(|tool| tool.spec().name != "TaskStop");
        }
        tools.extend(self.callers.iter().filter(|tool| selection.has(&tool.spec().name)).cloned());
        tools
    }

    pub(crate) fn source(&self, selection: &Selection) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(Selected { source: self.source.clone()?, selection: selection.clone() }))
    }
}

struct Selected {
    source: Arc<dyn ToolSource>,
    selection: Selection,
}

#[async_trait]
impl ToolSource for Selected {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.source.tools().await;
        tools.retain(|tool| self.selection.has(&tool.spec().name));
        tools
    }

    fn is_stale(&self) -> bool {
        self.source.is_stale()
    }
}
