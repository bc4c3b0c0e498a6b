//! Describes the agent to a host: its capabilities, its context usage and its MCP servers.

use agent_core::CommandInfo;
use agent_runtime::{Controls, McpStatus};

use crate::protocol::{
    InitFacts, McpServer, McpServerError, PROTOCOL_VERSION, Plugin,
    control::{
        Account, Capabilities, Command, ContextCategory, ContextReport, McpServerDetails, McpServerVersion, McpTool,
        ModelChoice, ResponseBody, Subagent,
    },
};

impl InitFacts {
    /// The facts of this agent, as they stand now.
    pub fn of(controls: &Controls) -> Self {
        let (inventory, servers) = (controls.inventory(), controls.mcp().status());
        let errors = servers.iter().filter_map(|status| {
            let McpServer { name, status: r#type } = server(status);
            Some(McpServerError { name, r#type, message: status.error.clone()? })
        });
        let plugins =
            inventory.plugins.iter().map(|it| Plugin { name: it.name.clone(), path: it.path.display().to_string() });
        Self {
            mcp_servers: servers.iter().map(server).collect(),
            mcp_server_errors: errors.collect(),
            skills: inventory.skills.clone(),
            agents: inventory.agents.iter().map(|agent| agent.name.clone()).collect(),
            plugins: plugins.collect(),
            api_key_source: inventory.credential_source.clone(),
            output_style: inventory.output_style.clone(),
            ..Self::default()
        }
    }
}

pub(super) fn capabilities(controls: &Controls, commands: &[CommandInfo]) -> ResponseBody {
    let inventory = controls.inventory();
    let command = |CommandInfo { name, description, argument_hint, .. }| Command { name, description, argument_hint };
    let agents = inventory.agents.iter().cloned().map(|it| Subagent { name: it.name, description: it.description });
    let models = inventory.catalog.models().map(|model| {
        let description = format!("A window of {} tokens", model.context_window);
        ModelChoice { value: model.id.clone(), display_name: model.id.clone(), description }
    });
    ResponseBody::Initialize(Box::new(Capabilities {
        commands: commands.iter().cloned().map(command).collect(),
        agents: agents.collect(),
        models: models.collect(),
        output_style: inventory.output_style.clone(),
        available_output_styles: inventory.output_styles.clone(),
        account: Account { api_key_source: inventory.credential_source.clone() },
        claude_code_version: PROTOCOL_VERSION.into(),
        hooks_applied: true,
        hook_on_failure_supported: true,
        mcp_servers_applied: true,
        plugins_applied: true,
        settings_applied: true,
    }))
}

pub(super) fn context_usage(controls: &Controls) -> ResponseBody {
    let usage = controls.context_usage();
    let category = |texts: [&str; 4], tokens| {
        let [id, name, kind, color] = texts.map(str::to_owned);
        ContextCategory { id, name, tokens, kind, color }
    };
    ResponseBody::ContextUsage(Box::new(ContextReport {
        categories: vec![
            category(["system_prompt", "System prompt", "used", "gray"], usage.system_prompt),
            category(["system_tools", "Tools", "used", "cyan"], usage.tools),
            category(["messages", "Messages", "used", "purple"], usage.messages()),
            category(["free_space", "Free space", "free", "white"], usage.window.saturating_sub(usage.total)),
        ],
        total_tokens: usage.total,
        max_tokens: usage.window,
        raw_max_tokens: usage.window,
        percentage: (usage.total * 100).checked_div(usage.window).unwrap_or(0),
        model: usage.model,
        is_auto_compact_enabled: controls.inventory().compacts_automatically,
        ..ContextReport::default()
    }))
}

pub(super) fn mcp(controls: &Controls) -> ResponseBody {
    ResponseBody::McpStatus { mcp_servers: controls.mcp().status().into_iter().map(server_details).collect() }
}

fn server(status: &McpStatus) -> McpServer {
    McpServer { name: status.name.clone(), status: status.state.to_string() }
}

fn server_details(status: McpStatus) -> McpServerDetails {
    let server = server(&status);
    let tools = status.tools.into_iter().map(|tool| {
        let annotations = [("readOnly".into(), tool.read_only)].into();
        McpTool { name: tool.name, description: tool.description, annotations }
    });
    let server_info = status.info.map(|info| McpServerVersion { name: info.name, version: info.version });
    McpServerDetails { server, tools: server_info.is_some().then(|| tools.collect()), server_info, error: status.error }
}
