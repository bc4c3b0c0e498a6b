//! The permission policy, from flags and settings.

use std::path::{Path, PathBuf};

use agent_core::{Behavior, PermissionMode, permission::escape_rule_content, subagent::AgentDefinition};
use agent_permissions::{Policy, RuleSource};
use agent_process::Sandbox;

use crate::{
    SetupError,
    config::{Config, Layer, Mode},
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
    let listed = config.layers.iter().flat_map(|layer| {
        layer.settings.permissions.additional_directories.iter().map(|folder| {
            match Path::new(folder).starts_with("~") {
                true => config.locate(Path::new(folder)),
                false => layer.folder.join(folder),
            }
        })
    });
    let existing = listed.filter_map(|folder| folder.canonicalize().ok());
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
    let managed_only = config.restricts(|settings| settings.allow_managed_permission_rules_only);
    let mut builder = Policy::builder(&config.root)
        .mcp_prefixes(config.mcp_prefixes.clone())
        .fix_allow_rules(managed_only)
        .block_outside_reads(config.restricts(|settings| settings.permissions.block_reads_outside_working_directories))
        .mode(mode(config, persona)?)
        .allow_bypass(options.allow_bypass && !bypass_is_disabled(config))
        .rules(
            Behavior::Allow,
            options.allowed_tools.iter().filter(|_| !managed_only),
            RuleSource::new("--allowedTools"),
        )
        .rules(Behavior::Deny, &options.disallowed_tools, RuleSource::new("--disallowedTools"))
        .rules(
            Behavior::Deny,
            persona.iter().flat_map(|agent| agent.disallowed_tools.iter().flatten()),
            RuleSource::new("--agent"),
        );
    for layer in &config.layers {
        let rules = &layer.settings.permissions;
        let ignored = layer.settings.ignore_patterns.iter().flatten().map(|path| path_rule("Read", path));
        let lists = [
            (
                Behavior::Allow,
                "permissions.allow",
                if managed_only && !layer.managed { Vec::new() } else { rules.allow.clone() },
            ),
            (Behavior::Ask, "permissions.ask", rules.ask.clone()),
            (Behavior::Deny, "permissions.deny", rules.deny.clone()),
            (Behavior::Deny, "ignorePatterns", ignored.collect()),
            (Behavior::Deny, "sandbox.filesystem", sandbox.map(|_| sandbox_rules(layer)).unwrap_or_default()),
        ];
        for (behavior, key, rules) in lists.into_iter().filter(|(_, _, rules)| !rules.is_empty()) {
            let source = RuleSource::new(format!("{key} of {}", layer.name));
            builder = builder.rules(behavior, rules, source.rooted_at(&layer.folder).relative_to(&layer.anchor));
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
        // A sandbox stands in for allow rules, which a checkout that is not trusted cannot give.
        let trusted =
            config.layers.iter().filter(|layer| layer.trusted).find_map(|layer| layer.settings.sandbox.enabled);
        let grants = options.sandbox.is_some() || trusted == Some(true);
        let asks_for_commands =
            config.restricts(|settings| settings.sandbox.auto_allow_bash_if_sandboxed.map(|on| !on));
        builder = builder
            .may_read(move |path| for_reads.may_read(path))
            .may_write(move |path| for_writes.may_write(path))
            .bounds_grant_nothing(!grants)
            .commands_are_contained(grants && !asks_for_commands);
    }
    builder.build().about("bad permission rule")
}

fn path_rule(tool: &str, pattern: &str) -> String {
    format!("{tool}({})", escape_rule_content(pattern))
}

/// The deny rules for a layer's `sandbox.filesystem`. There `/x` is absolute, and `x` starts where a rule's `/x` does.
fn sandbox_rules(layer: &Layer) -> Vec<String> {
    let files = &layer.settings.sandbox.filesystem;
    let lists = [("Read", "", &files.deny_read), ("Read", "!", &files.allow_read), ("Edit", "", &files.deny_write)];
    let rules = lists.into_iter().flat_map(|(tool, sign, paths)| {
        paths.iter().flatten().map(move |path| {
            let start = if path.starts_with('~') { "" } else { "/" };
            path_rule(tool, &format!("{sign}{start}{path}"))
        })
    });
    rules.collect()
}
