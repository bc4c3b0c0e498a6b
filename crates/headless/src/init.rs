//! The message that opens each turn.

use std::path::PathBuf;

use agent_core::event::TurnInfo;
use serde_json::{Value, json};

/// The version of Claude Code whose protocol this crate speaks. The SDKs choose features by it.
pub const PROTOCOL_VERSION: &str = "2.1.358";

/// What the `init` message says beyond what the engine knows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitFacts {
    /// The MCP servers.
    pub mcp_servers: Vec<McpServer>,
    /// The names of the skills.
    pub skills: Vec<String>,
    /// The names of the kinds of subagent.
    pub agents: Vec<String>,
    /// The plugins.
    pub plugins: Vec<Plugin>,
    /// Where the key came from, such as `ANTHROPIC_API_KEY`; `none` by default.
    pub api_key_source: String,
    /// The output style; `default` by default.
    pub output_style: String,
    /// The program's own version; this crate's by default.
    pub version: String,
    /// The optional parts of the control protocol that are on offer.
    pub capabilities: Vec<String>,
}

impl Default for InitFacts {
    fn default() -> Self {
        Self {
            mcp_servers: Vec::new(),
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

#[cfg(feature = "host")]
impl InitFacts {
    /// The facts of this agent, as they stand now.
    pub fn of(controls: &agent_runtime::Controls) -> Self {
        let inventory = controls.inventory();
        let server = |status: agent_runtime::McpStatus| McpServer {
            name: status.name,
            status: status.state.to_string(),
            error: status.error,
        };
        Self {
            mcp_servers: controls.mcp().status().into_iter().map(server).collect(),
            skills: inventory.skills.clone(),
            agents: inventory.agents.iter().map(|agent| agent.name.clone()).collect(),
            plugins: inventory.plugins.iter().map(|plugin| Plugin::new(&plugin.name, &plugin.path)).collect(),
            api_key_source: inventory.credential_source.clone(),
            output_style: inventory.output_style.clone(),
            ..Self::default()
        }
    }
}

/// An MCP server and its state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpServer {
    /// Its name.
    pub name: String,
    /// One of `connected`, `failed`, `needs-auth`, `pending` and `disabled`.
    pub status: String,
    /// Why it cannot be used, if so.
    pub error: Option<String>,
}

impl McpServer {
    /// A server in this state, with no error.
    pub fn new(name: impl Into<String>, status: impl Into<String>) -> Self {
        Self { name: name.into(), status: status.into(), error: None }
    }
}

/// A plugin that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plugin {
    /// Its name.
    pub name: String,
    /// Its folder.
    pub path: PathBuf,
}

impl Plugin {
    /// The plugin of this name in this folder.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: path.into() }
    }
}

/// Hosts still know the subagent tool by its former name in the tool list and in denials.
pub(crate) fn listed_name(tool: &str) -> &str {
    agent_core::tool::former_tool_name(tool).unwrap_or(tool)
}

pub(crate) fn init(turn: &TurnInfo, facts: &InitFacts) -> Value {
    let servers = facts.mcp_servers.iter().map(|server| json!({"name": server.name, "status": server.status}));
    let plugins =
        facts.plugins.iter().map(|plugin| json!({"name": plugin.name, "path": plugin.path.to_string_lossy()}));
    let mut message = json!({
        "type": "system",
        "subtype": "init",
        "cwd": turn.root.to_string_lossy(),
        "model": turn.model,
        "tools": turn.tools.iter().map(|tool| listed_name(tool)).collect::<Value>(),
        "mcp_servers": servers.collect::<Value>(),
        "permissionMode": turn.permission_mode,
        "apiKeySource": facts.api_key_source,
        "claude_code_version": PROTOCOL_VERSION,
        "agent_version": facts.version,
        "slash_commands": turn.commands,
        "output_style": facts.output_style,
        "skills": facts.skills,
        "agents": facts.agents,
        "capabilities": facts.capabilities,
        "plugins": plugins.collect::<Value>(),
    });
    let errors: Vec<_> = facts
        .mcp_servers
        .iter()
        .filter_map(|server| {
            Some(json!({"name": server.name, "type": server.status, "message": server.error.as_ref()?}))
        })
        .collect();
    if !errors.is_empty() {
        message["mcp_server_errors"] = errors.into();
    }
    message
}
