//! Applies the host's `initialize` request.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use agent_core::text::from_name;
use agent_runtime::{Builder, CallbackHook, Controls, SetupError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{HostOptions, callbacks::HostHook, connection::Connection};
use crate::protocol::control::{HostHooks, Initialize};

/// A marker with which an SDK splits its system prompt for caching. We place cache markers ourselves, and drop it.
const PROMPT_BOUNDARY: &str = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";

fn invalid(problem: impl std::fmt::Display) -> SetupError {
    SetupError::new("initialize", problem)
}

pub(super) fn parse(request: &Value) -> Result<Initialize, SetupError> {
    Initialize::deserialize(request).map_err(invalid)
}

/// Refuses the options that redirect or restrict a tool. They are not supported, and ignoring them would be unsafe.
fn refuse_unsupported(setup: &Initialize) -> Result<(), SetupError> {
    if setup.tool_aliases.as_ref().is_some_and(|aliases| !aliases.is_empty()) {
        return Err(invalid(
            "toolAliases is not supported; leave the built-in tool out with `tools` and offer your own",
        ));
    }
    refuse_tool_policies(setup.mcp_servers.iter().chain(&setup.sdk_mcp_server_configs).flatten()).map_err(invalid)
}

pub(super) fn refuse_tool_policies<'a>(
    mut servers: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Result<(), String> {
    let restricts = |policy: &Value| {
        matches!(policy["permission_policy"].as_str(), Some("always_ask" | "always_deny"))
            || matches!(policy["org_max_permission"].as_str(), Some("ask" | "blocked"))
    };
    match servers.find(|(_, server)| server["tools"].as_array().is_some_and(|tools| tools.iter().any(restricts))) {
        Some((name, _)) => Err(format!(
            "the `tools` policy of the MCP server {name:.200} is not supported; use disallowedTools or ask rules"
        )),
        None => Ok(()),
    }
}

/// A notice for each field of the request that is set but has no effect.
pub(super) fn notices(request: &Value) -> impl Iterator<Item = String> {
    let is_set = |field: &&str| !matches!(request[*field], Value::Null | Value::Bool(false));
    let fields = ["planModeInstructions", "agentProgressSummaries", "excludeDynamicSections"].into_iter();
    fields.filter(is_set).map(|field| format!("The option {field} is not supported, and has no effect."))
}

pub(super) fn configure(
    mut builder: Builder,
    setup: Option<Initialize>,
    connection: &Connection,
    host: &mut HostOptions,
) -> Result<Builder, SetupError> {
    let (was_initialized, setup) = (setup.is_some(), setup.unwrap_or_default());
    refuse_unsupported(&setup)?;
    let options = builder.options_mut();
    if let Some(settings) = setup.settings {
        if options.settings.is_some() {
            return Err(invalid("it has settings, and so has --settings; give them in one place"));
        }
        options.settings = Some(Value::from(settings).to_string());
    }
    if let Some(mut parts) = setup.system_prompt {
        parts.retain(|part| part != PROMPT_BOUNDARY);
        options.system_prompt = Some(parts.join("\n\n"));
    }
    options.append_system_prompt = setup.append_system_prompt.or(options.append_system_prompt.take());
    options.json_schema = setup.json_schema.map(|schema| schema.to_string()).or(options.json_schema.take());
    options.agents = setup.agents.map(|agents| Value::from(agents).to_string()).or(options.agents.take());
    options.skills = setup.skills.or(options.skills.take());
    options.name = options.name.take().or(setup.title.filter(|_| options.resume.is_none()));
    options.prompt_suggestions |= setup.prompt_suggestions == Some(true);
    for plugin in setup.plugins.into_iter().flatten() {
        let is_without_mcp = plugin.skip_mcp_discovery == Some(true);
        let folders = if is_without_mcp { &mut options.plugin_dirs_without_mcp } else { &mut options.plugin_dirs };
        if !folders.contains(&plugin.path) {
            folders.push(plugin.path);
        }
    }
    let configs = Value::from(setup.sdk_mcp_server_configs);
    let entry = |name: &str| json!({"type": "sdk", "name": name, "timeout": configs[name]["timeout"]});
    let hosted = setup.sdk_mcp_servers.into_iter().flatten().map(|name| (name.clone(), entry(&name)));
    let servers: Map<_, _> = setup.mcp_servers.into_iter().flatten().chain(hosted).collect();
    if !servers.is_empty() {
        options.mcp_configs.push(json!({"mcpServers": servers}).to_string());
    }
    host.messages.subagent_text |= setup.forward_subagent_text == Some(true);

    builder = builder.mcp_host(connection.clone());
    // Without `initialize` the host may be a script that only pipes prompts in, and would never answer.
    if was_initialized {
        builder = builder.elicitor(connection.clone());
    }
    if host.ask_permission {
        builder = builder.approver(connection.clone());
    }
    if host.mirror_session {
        let connection = connection.clone();
        builder = builder.session_mirror(move |file, lines| connection.mirror(file, lines));
    }
    Ok(builder)
}

/// Adds all of the host's hooks, or none. As in settings, hooks for events that we never send are accepted.
pub(super) fn add_hooks(
    by_event: BTreeMap<String, Vec<HostHooks>>,
    controls: &Controls,
    connection: &Connection,
) -> Result<(), SetupError> {
    let mut hooks = Vec::new();
    for (event, groups) in by_event {
        for HostHooks { matcher, hook_callback_ids, timeout, on_failure } in groups {
            let on_failure = on_failure.as_deref().map(from_name).transpose().map_err(invalid)?;
            let Ok(point) = from_name(&event) else { continue };
            for id in hook_callback_ids {
                let hook = CallbackHook::new(point, Arc::new(HostHook { connection: connection.clone(), id }));
                let mut hook = hook.matching(matcher.as_deref().unwrap_or_default()).map_err(invalid)?;
                if let Some(seconds) = timeout {
                    hook = hook.timeout(Duration::try_from_secs_f64(seconds).map_err(invalid)?);
                }
                hooks.push(on_failure.into_iter().fold(hook, CallbackHook::on_failure));
            }
        }
    }
    hooks.into_iter().for_each(|hook| controls.add_hook(hook));
    Ok(())
}
