//! What we tell a host of the agent.

use agent_core::CommandInfo;
use agent_runtime::{Controls, McpStatus};
use serde_json::{Value, json};

use crate::PROTOCOL_VERSION;

/// The answer to `initialize`.
pub(super) fn capabilities(controls: &Controls, commands: &[CommandInfo]) -> Value {
    let inventory = controls.inventory();
    let commands = commands.iter().map(|command| {
        json!({"name": command.name, "description": command.description, "argumentHint": command.argument_hint})
    });
    let agents = inventory.agents.iter().map(|agent| json!({"name": agent.name, "description": agent.description}));
    let models = inventory.catalog.models().map(|model| {
        let description = format!("A window of {} tokens", model.context_window);
        json!({"value": model.id, "displayName": model.id, "description": description})
    });
    json!({
        "commands": commands.collect::<Value>(),
        "agents": agents.collect::<Value>(),
        "models": models.collect::<Value>(),
        "output_style": inventory.output_style,
        "available_output_styles": inventory.output_styles,
        "account": {"apiKeySource": inventory.credential_source},
        "claude_code_version": PROTOCOL_VERSION,
        "hooks_applied": true,
        "hook_on_failure_supported": true,
        "mcp_servers_applied": true,
        "plugins_applied": true,
        "settings_applied": true,
    })
}

pub(super) fn context_usage(controls: &Controls) -> Value {
    let usage = controls.context_usage();
    let rows = [
        ("system_prompt", "System prompt", usage.system_prompt, "used", "gray"),
        ("system_tools", "Tools", usage.tools, "used", "cyan"),
        ("messages", "Messages", usage.messages(), "used", "purple"),
        ("free_space", "Free space", usage.window.saturating_sub(usage.total), "free", "white"),
    ];
    let row = |(id, name, tokens, kind, color)| json!({"id": id, "name": name, "tokens": tokens, "kind": kind, "color": color});
    json!({
        "categories": rows.map(row),
        "totalTokens": usage.total,
        "maxTokens": usage.window,
        "rawMaxTokens": usage.window,
        "percentage": (usage.total * 100).checked_div(usage.window).unwrap_or(0),
        "model": usage.model,
        "isAutoCompactEnabled": controls.inventory().compacts_automatically,
        "gridRows": [],
        "memoryFiles": [],
        "mcpTools": [],
        "agents": [],
        "apiUsage": null,
    })
}

pub(super) fn mcp(controls: &Controls) -> Value {
    json!({"mcpServers": controls.mcp().status().iter().map(server).collect::<Value>()})
}

fn server(status: &McpStatus) -> Value {
    let mut server = json!({"name": status.name, "status": status.state.to_string()});
    if let Some(info) = &status.info {
        let tools = status.tools.iter().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "annotations": {"readOnly": tool.read_only}})
        });
        server["serverInfo"] = json!({"name": info.name, "version": info.version});
        server["tools"] = tools.collect();
    }
    if let Some(error) = &status.error {
        server["error"] = json!(error);
    }
    server
}
