//! The hooks of settings, plugins, agents and skills.

use std::{collections::HashSet, path::Path, sync::Arc};

use agent_context::{Plugin, SkillHooks};
use agent_core::{PartError, hook::HookedCall, subagent::AgentDefinition};
use agent_hooks::{HookConfig, HookRunner};
use agent_permissions::{Policy, RuleSource};
use agent_process::Launcher;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{SetupError, config::Config, error::About, project::Project};

const CONDITION: &str = "a hook's `if`";

/// Hooks that were read, and what the user should know of those that will not run.
type Read = Result<(HookConfig, Vec<String>), SetupError>;

/// The main conversation's runner, and its notices.
pub(crate) fn runner(
    config: &Config,
    project: &Project,
    policy: &Policy,
    launcher: Launcher,
) -> Result<(HookRunner, Vec<String>), SetupError> {
    let all_disabled = config.managed(|settings| settings.disable_all_hooks) == Some(true);
    let managed_only = is_managed_only(config) || config.is_plugin_only("hooks");
    let layers = config.layers.iter().filter(|layer| !all_disabled && (layer.managed || !managed_only));
    let of_layers = layers.filter_map(|layer| {
        let read = parse(layer.settings.hooks.as_ref()?, &layer.name, policy);
        Some(read.map(|(hooks, notices)| match layer.folder == config.root {
            true => (hooks, notices),
            false => (hooks.of_project(&layer.folder, rule_matcher(policy, &layer.folder)), notices),
        }))
    });
    let of_plugins = project.library.plugins().iter().flat_map(|plugin| {
        plugin.hooks.iter().map(move |written| {
            let read = unmanaged(config, written, &format!("the plugin {}", plugin.name), true, policy);
            read.map(|(hooks, notices)| (in_plugin(hooks, plugin), notices))
        })
    });
    let of_persona = project.persona.iter().map(|agent| of_agent(config, project, agent, policy));

    let (mut hooks, mut notices) = (HookConfig::default(), Vec::new());
    for read in of_layers.chain(of_plugins).chain(of_persona) {
        let (more, said) = read?;
        hooks.merge(more);
        notices.extend(said);
    }
    let runner = HookRunner::new(hooks, launcher);
    Ok((runner.rule_matcher(rule_matcher(policy, &config.root)), notices))
}

/// Decides a hook's `if`, whose paths start at this folder.
fn rule_matcher(policy: &Policy, folder: &Path) -> impl Fn(&str, HookedCall<'_>) -> bool + use<> {
    let (policy, source) = (policy.clone(), RuleSource::new(CONDITION).rooted_at(folder));
    move |rule, hooked| {
        policy.matcher_from(rule, &source).ok().is_none_or(|rule| rule.matches(hooked.call, hooked.access, hooked.cwd))
    }
}

pub(crate) fn of_agent(config: &Config, project: &Project, agent: &AgentDefinition, policy: &Policy) -> Read {
    let Some(written) = &agent.hooks else { return Ok(Default::default()) };
    let plugin = project.plugin_of(agent);
    let (hooks, notices) = unmanaged(config, written, &format!("the agent {}", agent.name), plugin.is_some(), policy)?;
    Ok((plugin.into_iter().fold(hooks, in_plugin), notices))
}

/// Adds a skill's hooks to a conversation's runner when it first uses the skill.
pub(crate) fn on_skill_use(
    config: Arc<Config>,
    policy: Policy,
    runner: Arc<HookRunner>,
) -> impl Fn(SkillHooks<'_>) -> Result<Vec<String>, PartError> {
    let started = Mutex::new(HashSet::new());
    move |used| {
        let in_plugin = used.variables().any(|(name, _)| name == "CLAUDE_PLUGIN_ROOT");
        let read = unmanaged(&config, used.hooks, &format!("the skill {}", used.skill), in_plugin, &policy);
        let (hooks, notices) = read.map_err(|error| error.problem)?;
        if !started.lock().insert(used.skill.to_owned()) {
            return Ok(Vec::new());
        }
        runner.add(used.variables().fold(hooks, |hooks, (name, value)| hooks.variable(name, value)));
        Ok(notices)
    }
}

/// Only an administrator can turn an administrator's hooks off.
fn is_managed_only(config: &Config) -> bool {
    config.managed(|settings| settings.allow_managed_hooks_only) == Some(true)
        || config.setting(|settings| settings.disable_all_hooks) == Some(true)
}

fn unmanaged(config: &Config, written: &Value, owner: &str, in_plugin: bool, policy: &Policy) -> Read {
    if is_managed_only(config) || (!in_plugin && config.is_plugin_only("hooks")) {
        return Ok((HookConfig::default(), vec![format!("Ignored the hooks of {owner}: a setting turns them off.")]));
    }
    parse(written, owner, policy)
}

fn parse(written: &Value, owner: &str, policy: &Policy) -> Read {
    let hooks = HookConfig::parse(written).about(owner)?;
    hooks.conditions().try_for_each(|rule| policy.matcher(rule, CONDITION).map(drop)).about(owner)?;
    let notices = hooks.notices().iter().map(|notice| format!("In {owner}, {notice}.")).collect();
    Ok((hooks, notices))
}

fn in_plugin(hooks: HookConfig, plugin: &Plugin) -> HookConfig {
    hooks.variable("CLAUDE_PLUGIN_ROOT", &plugin.path)
}
