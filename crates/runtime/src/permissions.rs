//! The permission policy, from flags and settings.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{
    Behavior, PermissionMode, PermissionPolicy,
    permission::{ReadFilter, escape_rule_content},
    subagent::AgentDefinition,
    tool::names::{EDIT, READ},
};
use agent_permissions::{McpPrefixes, Policy, PolicyBuilder, RuleSource};
use agent_process::Sandbox;

use crate::{
    SetupError,
    error::ResultExt,
    memory::MemoryConfig,
    project::Project,
    sources::{Layer, Sources, Trust},
};

pub(crate) struct PermissionConfig {
    pub mode: PermissionMode,
    /// The rules and the folders.
    builder: PolicyBuilder,
    /// Whether a sandbox takes the place of allow rules. One that only an untrusted checkout turns on does not.
    sandbox_allows_calls: bool,
    /// Whether commands need their allow rules even then.
    commands_need_rules: bool,
}

impl PermissionConfig {
    pub(crate) fn resolve(
        sources: &Sources,
        project: &Project,
        memory: &MemoryConfig,
        is_sandboxed: bool,
        mcp_prefixes: &McpPrefixes,
    ) -> Result<Self, SetupError> {
        let (options, paths, main_agent) = (&sources.options, &sources.paths, project.main_agent.as_ref());
        let mode = mode(sources, main_agent)?;
        let mut builder = Policy::builder(&paths.root)
            .mode(mode)
            .allow_bypass(options.allow_bypass && !bypass_is_disabled(sources))
            .block_outside_reads(sources.restricts(|file| file.permissions.block_reads_outside_working_directories))
            .mcp_prefixes(mcp_prefixes.clone());
        builder = add_rules(builder, sources, main_agent, is_sandboxed);
        builder = paths.home.iter().fold(builder, PolicyBuilder::home);
        builder = sources.extra_working_folders().fold(builder, PolicyBuilder::working_folder);
        builder = paths.skill_folders().fold(builder, PolicyBuilder::readable_folder);
        // A subagent may do nothing that its parent may not, so its memory folder is writable for the whole run.
        let of_agents = project.agents.iter().filter_map(|agent| memory.folder_of(agent));
        builder = memory.folder.clone().into_iter().chain(of_agents).fold(builder, PolicyBuilder::writable_folder);

        let mut trusted = sources.layers.iter().filter(|layer| layer.trust != Trust::Untrusted);
        let trusted_setting = trusted.find_map(|layer| layer.settings.sandbox.enabled);
        Ok(Self {
            mode,
            builder,
            sandbox_allows_calls: options.sandbox.is_some() || trusted_setting == Some(true),
            commands_need_rules: sources.restricts(|file| file.sandbox.auto_allow_bash_if_sandboxed.map(|on| !on)),
        })
    }

    pub(crate) fn for_shell(self, shell: &crate::tools::ShellConfig) -> Self {
        Self { builder: shell.add_to_policy(self.builder), ..self }
    }

    pub(crate) fn with_scratch_folder(self, folder: Option<PathBuf>) -> Self {
        Self { builder: folder.into_iter().fold(self.builder, PolicyBuilder::scratch_folder), ..self }
    }

    /// `outputs` is the folder of the session's saved tool outputs, which the model may read.
    pub(crate) fn build(
        self,
        outputs: &Path,
        sandbox: Option<&Sandbox>,
        notices: &mut Vec<String>,
    ) -> Result<Policy, SetupError> {
        let mut builder = self.builder.readable_folder(outputs);
        if let Some(sandbox) = sandbox {
            let (for_reads, for_writes) = (sandbox.clone(), sandbox.clone());
            builder = builder
                .may_read(move |path| for_reads.may_read(path))
                .may_write(move |path| for_writes.may_write(path))
                .bounds_grant_nothing(!self.sandbox_allows_calls)
                .commands_are_contained(self.sandbox_allows_calls && !self.commands_need_rules);
        }
        let policy = builder.build().context("bad permission rule")?;
        notices.extend_from_slice(policy.notices());
        Ok(policy)
    }
}

/// Keeps an untrusted skill, command or agent from being a link to a denied file. The whole policy needs those
/// definitions, so this has only the rules. Blocks.
pub(crate) fn filter_for_definitions(sources: &Sources) -> Option<ReadFilter> {
    let is_sandboxed = crate::sandbox::sandbox_mode(sources).is_some();
    let builder = add_rules(Policy::builder(&sources.paths.root), sources, None, is_sandboxed);
    // A bad rule is reported when the whole policy is built.
    let may_read = sources.paths.home.iter().fold(builder, PolicyBuilder::home).build().ok()?.read_filter()?;
    let root = sources.paths.root.clone();
    Some(Arc::new(move |path: &Path| {
        let is_in_config = path.strip_prefix(&root).unwrap_or(path).iter().any(|name| name == ".claude");
        let is_definition = is_in_config && (path.is_dir() || path.extension().is_some_and(|ending| ending == "md"));
        is_definition || may_read(path)
    }))
}

fn bypass_is_disabled(sources: &Sources) -> bool {
    sources.restricts(|settings| {
        settings.permissions.disable_bypass_permissions_mode.as_ref().map(|value| *value == "disable" || *value == true)
    })
}

fn mode(sources: &Sources, main_agent: Option<&AgentDefinition>) -> Result<PermissionMode, SetupError> {
    let mode = sources
        .pick()
        .flag(sources.options.permission_mode)
        .agent(main_agent.and_then(|agent| agent.permission_mode))
        .default_value(sources.setting(|settings| settings.permissions.default_mode).map(Into::into))
        .value();
    if mode == Some(PermissionMode::BypassPermissions) && bypass_is_disabled(sources) {
        let problem = "the setting disableBypassPermissionsMode forbids this mode";
        return Err(SetupError::forbidden("bypassPermissions", problem));
    }
    Ok(mode.unwrap_or_default())
}

/// Adds the rules of the flags, the main agent and every layer.
fn add_rules(
    builder: PolicyBuilder,
    sources: &Sources,
    main_agent: Option<&AgentDefinition>,
    is_sandboxed: bool,
) -> PolicyBuilder {
    let managed_only = sources.restricts(|settings| settings.allow_managed_permission_rules_only);
    let allowed = sources.options.allowed_tools.iter().filter(|_| !managed_only);
    let denied_by_agent = main_agent.iter().flat_map(|agent| agent.disallowed_tools.iter().flatten());
    let mut builder = builder
        .fix_allow_rules(managed_only)
        .rules(Behavior::Allow, allowed, RuleSource::new("--allowedTools"))
        .rules(Behavior::Deny, &sources.options.disallowed_tools, RuleSource::new("--disallowedTools"))
        .rules(Behavior::Deny, denied_by_agent, RuleSource::new("--agent"));
    for layer in &sources.layers {
        let (rules, may_allow) = (&layer.settings.permissions, !managed_only || layer.trust == Trust::Managed);
        let ignored = layer.settings.ignore_patterns.iter().flatten().map(|path| path_rule(READ, path));
        let lists = [
            (Behavior::Allow, "permissions.allow", if may_allow { rules.allow.clone() } else { Vec::new() }),
            (Behavior::Ask, "permissions.ask", rules.ask.clone()),
            (Behavior::Deny, "permissions.deny", rules.deny.clone()),
            (Behavior::Deny, "ignorePatterns", ignored.collect()),
            (Behavior::Deny, "sandbox.filesystem", if is_sandboxed { sandbox_rules(layer) } else { Vec::new() }),
        ];
        for (behavior, key, rules) in lists.into_iter().filter(|(_, _, rules)| !rules.is_empty()) {
            let source = RuleSource::new(format!("{key} of {}", layer.name));
            builder = builder.rules(behavior, rules, source.rooted_at(&layer.folder).relative_to(&layer.anchor));
        }
    }
    builder
}

fn path_rule(tool: &str, pattern: &str) -> String {
    format!("{tool}({})", escape_rule_content(pattern))
}

/// The deny rules for a layer's `sandbox.filesystem`. There `/x` is absolute, and `x` starts where a rule's `/x` does.
fn sandbox_rules(layer: &Layer) -> Vec<String> {
    let files = &layer.settings.sandbox.filesystem;
    let lists = [(READ, "", &files.deny_read), (READ, "!", &files.allow_read), (EDIT, "", &files.deny_write)];
    let rules = lists.into_iter().flat_map(|(tool, sign, paths)| {
        paths.iter().flatten().map(move |path| {
            let start = if path.starts_with('~') { "" } else { "/" };
            path_rule(tool, &format!("{sign}{start}{path}"))
        })
    });
    rules.collect()
}
