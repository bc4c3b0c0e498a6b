//! The permission policy, from flags and settings.

use std::path::{Path, PathBuf};

use agent_core::{AgentDefinition, Behavior, PermissionMode};
use agent_permissions::{Policy, RuleSource};
use agent_process::Sandbox;

use crate::{
    SetupError,
    config::{Config, Mode},
    error::About,
    project::{Project, agent_memory_folder, memory_folder},
};

fn bypass_is_disabled(config: &Config) -> bool {
    let is_set = |value: &serde_json::Value| *value == "disable" || *value == true;
    config
        .layers
        .iter()
        .any(|layer| layer.settings.permissions.disable_bypass_permissions_mode.as_ref().is_some_and(is_set))
}

pub(crate) fn mode(config: &Config, persona: Option<&AgentDefinition>) -> Result<PermissionMode, SetupError> {
    let from_settings = config.setting(|settings| settings.permissions.default_mode).map(|mode| match mode {
        Mode::Known(mode) => mode,
        Mode::Auto => PermissionMode::Default,
    });
    let mode = config.options.permission_mode.or(persona.and_then(|agent| agent.permission_mode)).or(from_settings);
    if mode == Some(PermissionMode::BypassPermissions) && bypass_is_disabled(config) {
        return Err(SetupError::new("bypassPermissions", "the setting disableBypassPermissionsMode forbids this mode"));
    }
    Ok(mode.unwrap_or_default())
}

/// The folders that `--add-dir` names, each of which must exist.
pub(crate) fn added_folders(config: &Config) -> Result<Vec<PathBuf>, SetupError> {
    let real = |folder: &PathBuf| {
        let subject = format!("--add-dir {}", folder.display());
        let folder = config.locate(folder).canonicalize().about(&subject)?;
        if folder.is_dir() { Ok(folder) } else { Err(SetupError::new(subject, "not a folder")) }
    };
    config.options.add_dirs.iter().map(real).collect()
}

/// Those, and the folders that settings name. Settings are shared among machines, so one of theirs may be missing.
pub(crate) fn working_folders(config: &Config) -> Result<Vec<PathBuf>, SetupError> {
    let listed = config.listed(|settings| &settings.permissions.additional_directories);
    let existing = listed.iter().filter_map(|folder| config.locate(Path::new(folder)).canonicalize().ok());
    Ok(added_folders(config)?.into_iter().chain(existing).collect())
}

/// Folders outside the working ones whose files the engine itself points the model to.
pub(crate) fn reference_folders(config: &Config, saved_outputs: &Path) -> Vec<PathBuf> {
    let skills = config.user_folder.iter().map(|folder| folder.join("skills"));

    [saved_outputs.to_owned()].into_iter().chain(skills).chain(config.plugin_folders()).collect()
}

pub(crate) fn policy(
    config: &Config,
    project: &Project,
    saved_outputs: &Path,
    sandbox: Option<&Sandbox>,
) -> Result<Policy, SetupError> {
    let (options, persona) = (&config.options, project.persona.as_ref());
    let mut builder = Policy::builder(&config.root)
        .mode(mode(config, persona)?)
        .allow_bypass(options.allow_bypass && !bypass_is_disabled(config))
        .rules(Behavior::Allow, &options.allowed_tools, RuleSource::new("--allowedTools"))
        .rules(Behavior::Deny, &options.disallowed_tools, RuleSource::new("--disallowedTools"))
        .rules(
            Behavior::Deny,
            persona.iter().flat_map(|agent| agent.disallowed_tools.iter().flatten()),
            RuleSource::new("--agent"),
        );
    for layer in &config.layers {
        let rules = &layer.settings.permissions;
        let lists = [
            (Behavior::Allow, "allow", &rules.allow),
            (Behavior::Ask, "ask", &rules.ask),
            (Behavior::Deny, "deny", &rules.deny),
        ];
        for (behavior, key, rules) in lists {
            let source = RuleSource::new(format!("permissions.{key} of {}", layer.name)).relative_to(&layer.anchor);
            builder = builder.rules(behavior, rules, source);
        }
    }
    builder = working_folders(config)?.into_iter().fold(builder, |builder, folder| builder.working_folder(folder));
    builder = reference_folders(config, saved_outputs)
        .into_iter()
        .fold(builder, |builder, folder| builder.readable_folder(folder));
    // A subagent may do nothing that its parent may not, so its notes are open to the whole run.
    let of_agents = project.agents.iter().filter_map(|agent| agent_memory_folder(config, agent));
    for folder in memory_folder(config).into_iter().chain(of_agents) {
        builder = builder.writable_folder(folder);
    }
    if let Some(home) = &config.home {
        builder = builder.home(home);
    }
    if let Some(sandbox) = sandbox {
        let (for_reads, for_writes) = (sandbox.clone(), sandbox.clone());
        builder = builder
            .may_read(move |path| for_reads.may_read(path))
            .may_write(move |path| for_writes.may_write(path))
            .commands_are_contained(true);
    }
    builder.build().about("bad permission rule")
}
