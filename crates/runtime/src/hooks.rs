//! The hooks of settings, plugins, agents and skills.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_context::{Plugin, SkillHooks};
use agent_core::{PartError, hook::HookedCall, subagent::AgentDefinition};
use agent_hooks::{HookConfig, HookRunner};
use agent_permissions::{Policy, RuleSource};
use agent_process::Launcher;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    SetupError,
    error::ResultExt,
    project::Project,
    sources::{Sources, Trust},
};

/// How long asynchronous hooks get to finish when they must end.
pub(crate) const ASYNC_HOOK_GRACE: Duration = Duration::from_millis(1500);
const CONDITION: &str = "a hook's `if`";
const PLUGIN_ROOT: &str = "CLAUDE_PLUGIN_ROOT";

pub(crate) struct HookSettings {
    root: PathBuf,
    /// The hooks of each settings file whose hooks may run, strongest first.
    files: Vec<FileHooks>,
    /// Whether only managed hooks may run.
    managed_only: bool,
    /// Whether only managed hooks and those of plugins may run.
    plugin_only: bool,
}

struct FileHooks {
    name: String,
    /// The folder in which the hooks run.
    folder: PathBuf,
    json: Value,
}

impl HookSettings {
    pub(crate) fn resolve(sources: &Sources) -> Self {
        // Only a managed file can turn managed hooks off.
        let all_disabled = sources.managed(|settings| settings.disable_all_hooks) == Some(true);
        let managed_only = sources.managed(|settings| settings.allow_managed_hooks_only) == Some(true)
            || sources.setting(|settings| settings.disable_all_hooks) == Some(true);
        let plugin_only = sources.is_plugin_only("hooks");
        let may_run = |trust| !all_disabled && (trust == Trust::Managed || !(managed_only || plugin_only));
        let files = sources.layers.iter().filter(|layer| may_run(layer.trust)).filter_map(|layer| {
            let json = layer.settings.hooks.clone()?;
            Some(FileHooks { name: layer.name.clone(), folder: layer.folder.clone(), json })
        });
        Self { root: sources.paths.root.clone(), files: files.collect(), managed_only, plugin_only }
    }

    /// The main conversation's runner.
    pub(crate) fn build(
        &self,
        project: &Project,
        policy: &Policy,
        launcher: Launcher,
        notices: &mut Vec<String>,
    ) -> Result<HookRunner, SetupError> {
        let mut all = HookConfig::default();
        for FileHooks { name, folder, json } in &self.files {
            let hooks = parse(json, name, policy, notices)?;
            all.merge(if *folder == self.root {
                hooks
            } else {
                hooks.of_project(folder, rule_matcher(policy, folder))
            });
        }
        for plugin in project.library.plugins() {
            for json in &plugin.hooks {
                let hooks =
                    self.parse_unmanaged(json, &format!("the plugin {}", plugin.name), true, policy, notices)?;
                all.merge(with_variables(hooks, plugin));
            }
        }
        if let Some(agent) = &project.main_agent {
            all.merge(self.of_agent(project, agent, policy, notices)?);
        }
        Ok(HookRunner::new(all, launcher).rule_matcher(rule_matcher(policy, &self.root)))
    }

    /// The hooks in an agent's definition.
    pub(crate) fn of_agent(
        &self,
        project: &Project,
        agent: &AgentDefinition,
        policy: &Policy,
        notices: &mut Vec<String>,
    ) -> Result<HookConfig, SetupError> {
        let Some(json) = &agent.hooks else { return Ok(HookConfig::default()) };
        let (owner, plugin) = (format!("the agent {}", agent.name), project.plugin_of(agent));
        let hooks = self.parse_unmanaged(json, &owner, plugin.is_some(), policy, notices)?;
        Ok(plugin.into_iter().fold(hooks, with_variables))
    }

    /// A callback that adds a skill's hooks to a conversation's runner on the skill's first use, and returns notices.
    pub(crate) fn on_skill_use(
        self: Arc<Self>,
        policy: Policy,
        runner: Arc<HookRunner>,
    ) -> impl Fn(SkillHooks<'_>) -> Result<Vec<String>, PartError> {
        let added = Mutex::new(HashSet::new());
        move |used| {
            let (owner, mut notices) = (format!("the skill {}", used.skill), Vec::new());
            let in_plugin = used.variables().any(|(name, _)| name == PLUGIN_ROOT);
            let hooks = self.parse_unmanaged(used.hooks, &owner, in_plugin, &policy, &mut notices);
            let hooks = hooks.map_err(|error| error.problem)?;
            if !added.lock().insert(used.skill.to_owned()) {
                return Ok(Vec::new());
            }
            runner.add(used.variables().fold(hooks, |hooks, (name, value)| hooks.variable(name, value)));
            Ok(notices)
        }
    }

    /// Parses the hooks of a plugin, an agent or a skill, unless a setting turns them off.
    fn parse_unmanaged(
        &self,
        json: &Value,
        owner: &str,
        in_plugin: bool,
        policy: &Policy,
        notices: &mut Vec<String>,
    ) -> Result<HookConfig, SetupError> {
        if self.managed_only || (self.plugin_only && !in_plugin) {
            notices.push(format!("Ignored the hooks of {owner}: a setting turns them off."));
            return Ok(HookConfig::default());
        }
        parse(json, owner, policy, notices)
    }
}

fn with_variables(hooks: HookConfig, plugin: &Plugin) -> HookConfig {
    plugin.variables().fold(hooks, |hooks, (name, path)| hooks.variable(name, path))
}

fn parse(json: &Value, owner: &str, policy: &Policy, notices: &mut Vec<String>) -> Result<HookConfig, SetupError> {
    let hooks = HookConfig::parse(json).context(owner)?;
    hooks.conditions().try_for_each(|rule| policy.matcher(rule, CONDITION).map(drop)).context(owner)?;
    notices.extend(hooks.notices().iter().map(|notice| format!("In {owner}, {notice}.")));
    Ok(hooks)
}

/// Evaluates a hook's `if` rule, whose paths start at this folder.
pub(crate) fn rule_matcher(policy: &Policy, folder: &Path) -> impl Fn(&str, HookedCall<'_>) -> bool + use<> {
    let (policy, source) = (policy.clone(), RuleSource::new(CONDITION).rooted_at(folder));
    move |rule, hooked| {
        policy.matcher_from(rule, &source).ok().is_none_or(|rule| rule.matches(hooked.call, hooked.access, hooked.cwd))
    }
}
