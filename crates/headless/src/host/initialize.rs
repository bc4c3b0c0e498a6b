//! What the host's `initialize` sets up.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use agent_core::hook::HookPoint;
use agent_runtime::{Builder, CallbackHook, Controls, OnFailure, SetupError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{HostOptions, asking::Callback, link::Link};

/// Splits a host's system prompt in two for a cache of its own, which ours has no need of.
const PROMPT_BOUNDARY: &str = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";

/// The fields that decide how the agent is built.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    system_prompt: Option<Vec<String>>,
    append_system_prompt: Option<String>,
    json_schema: Option<Value>,
    agents: Option<Map<String, Value>>,
    skills: Option<Vec<String>>,
    title: Option<String>,
    plugins: Option<Vec<Plugin>>,
    mcp_servers: Option<Map<String, Value>>,
    sdk_mcp_servers: Option<Vec<String>>,
    sdk_mcp_server_configs: Option<Map<String, Value>>,
    settings: Option<Map<String, Value>>,
    tool_aliases: Option<Map<String, Value>>,
    prompt_suggestions: Option<bool>,
    forward_subagent_text: Option<bool>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plugin {
    path: PathBuf,
    skip_mcp_discovery: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matcher {
    matcher: Option<String>,
    hook_callback_ids: Vec<String>,
    timeout: Option<f64>,
    on_failure: Option<OnFailure>,
}

fn bad(problem: impl std::fmt::Display) -> SetupError {
    SetupError::new("initialize", problem)
}

impl Setup {
    /// A host that redirects or restricts a tool counts on that.
    fn refuse_what_would_be_unsafe_to_ignore(&self) -> Result<(), SetupError> {
        if self.tool_aliases.as_ref().is_some_and(|aliases| !aliases.is_empty()) {
            return Err(bad(
                "toolAliases is not supported; leave the built-in tool out with `tools` and offer your own",
            ));
        }
        let restricts = |policy: &Value| {
            matches!(policy["permission_policy"].as_str(), Some("always_ask" | "always_deny"))
                || matches!(policy["org_max_permission"].as_str(), Some("ask" | "blocked"))
        };
        let mut servers = self.mcp_servers.iter().chain(&self.sdk_mcp_server_configs).flatten();
        match servers.find(|(_, server)| server["tools"].as_array().is_some_and(|tools| tools.iter().any(restricts))) {
            Some((name, _)) => Err(bad(format!(
                "the `tools` policy of the MCP server {name:.200} is not supported; use disallowedTools or ask rules"
            ))),
            None => Ok(()),
        }
    }
}

/// What the host should know of the fields that have no effect here.
pub(super) fn notices(request: &Value) -> impl Iterator<Item = String> {
    let is_set = |field: &&str| !matches!(request[*field], Value::Null | Value::Bool(false));
    let fields = ["planModeInstructions", "agentProgressSummaries", "excludeDynamicSections"].into_iter();
    fields.filter(is_set).map(|field| format!("The option {field} is not supported, and has no effect."))
}

/// Whether a request asks for nothing that comes too late once the agent is built.
pub(super) fn needs_no_setup(request: &Value) -> bool {
    Setup::deserialize(request).is_ok_and(|setup| setup == Setup::default())
}

pub(super) fn configure(
    mut builder: Builder,
    request: Option<&Value>,
    link: &Link,
    host: &mut HostOptions,
) -> Result<Builder, SetupError> {
    let setup = request.map(Setup::deserialize).transpose().map_err(bad)?.unwrap_or_default();
    setup.refuse_what_would_be_unsafe_to_ignore()?;
    let options = builder.options_mut();
    if let Some(settings) = setup.settings {
        if options.settings.is_some() {
            return Err(bad("it has settings, and so has --settings; give them in one place"));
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

    builder = builder.mcp_host(link.clone());
    // A script that only pipes prompts in would never answer.
    if request.is_some() {
        builder = builder.elicitor(link.clone());
    }
    if host.ask_permission {
        builder = builder.approver(link.clone());
    }
    if host.mirror_session {
        let link = link.clone();
        builder = builder.session_mirror(move |file, lines| link.mirror(file, lines));
    }
    Ok(builder)
}

/// Adds all of the request's hooks, or none. Those of events that never happen here are accepted, as in settings.
pub(super) fn add_hooks(request: &Value, controls: &Controls, link: &Link) -> Result<(), SetupError> {
    let by_event = Option::<BTreeMap<String, Vec<Matcher>>>::deserialize(&request["hooks"]).map_err(bad)?;
    let mut hooks = Vec::new();
    for (event, matchers) in by_event.into_iter().flatten() {
        let Ok(point) = HookPoint::deserialize(json!(event)) else { continue };
        for Matcher { matcher, hook_callback_ids, timeout, on_failure } in matchers {
            for id in hook_callback_ids {
                let hook = CallbackHook::new(point, Arc::new(Callback { link: link.clone(), id }));
                let mut hook = hook.matching(matcher.as_deref().unwrap_or_default()).map_err(bad)?;
                if let Some(seconds) = timeout {
                    hook = hook.timeout(Duration::try_from_secs_f64(seconds).map_err(bad)?);
                }
                hooks.push(on_failure.into_iter().fold(hook, CallbackHook::on_failure));
            }
        }
    }
    hooks.into_iter().for_each(|hook| controls.add_hook(hook));
    Ok(())
}
