//! Judges reading and writing one path, for file tools and commands alike.

use agent_core::{
    Behavior, PermissionMode,
    tool::names::{EDIT, READ},
};

use super::{Findings, suggestion};
use crate::{resolved_path::ResolvedPath, state::PolicySnapshot};

/// Files and folders whose content some program later runs or obeys.
const PROTECTED: &str = ".git .claude .husky .cargo .githooks .vscode .idea .devcontainer .yarn .mvn .ssh \
    .mcp.json .claude.json .gitconfig .gitmodules .bashrc .bash_profile .bash_login .bash_logout .bash_aliases \
    .profile .zshrc .zprofile .zshenv .zlogin .zlogout .envrc .npmrc .yarnrc .yarnrc.yml .ripgreprc \
    .pre-commit-config.yaml";

/// The path as messages show it, with its target if a link leads elsewhere.
fn shown(file: &ResolvedPath) -> String {
    match file.typed == file.target {
        true => file.typed.display().to_string(),
        false => format!("{} (which leads to {})", file.typed.display(), file.target.display()),
    }
}

fn guard_depth(file: &ResolvedPath, findings: &mut Findings) {
    if file.is_too_deep {
        let reason = format!("{:.200} lies too deep to tell where it leads.", file.typed.display().to_string());
        findings.ask(reason, Some(&file.typed));
    }
}

impl PolicySnapshot {
    pub(crate) fn refuses_some_reads(&self) -> bool {
        self.deny_and_ask_rules().any(|rule| rule.is_path_rule_of(READ))
    }

    fn is_granted(&self, file: &ResolvedPath) -> bool {
        file.is_within(self.config.readable.iter().chain(&self.config.writable))
    }

    fn is_in_known_folder(&self, file: &ResolvedPath) -> bool {
        file.is_within(self.working_folders().chain(&self.config.readable).chain(&self.config.writable))
    }

    pub(crate) fn is_blocked_outside(&self, file: &ResolvedPath) -> bool {
        self.config.blocks_outside_reads && !self.is_in_known_folder(file)
    }

    pub(crate) fn is_in_read_bounds(&self, file: &ResolvedPath) -> bool {
        self.config.may_read.as_ref().is_none_or(|may_read| may_read(&file.target) || self.is_granted(file))
    }

    pub(super) fn guard_read(&self, file: &ResolvedPath, findings: &mut Findings) {
        guard_depth(file, findings);
        if let Some(rule) = self.deny_and_ask_rules().find(|rule| rule.covers_path(READ, file)) {
            findings.matched_rule(rule, &format!("Reading {}", shown(file)), Some(&file.typed));
        }
        if self.is_blocked_outside(file) {
            let reason = format!("A setting forbids reading {}, which is outside the working folders.", shown(file));
            findings.deny(reason, Some(&file.typed));
        }
    }

    pub(super) fn guard_write(&self, file: &ResolvedPath, findings: &mut Findings) {
        guard_depth(file, findings);
        let path = Some(&*file.typed);
        let mut rules = self.deny_and_ask_rules();
        if let Some(rule) = rules.find(|rule| {
            rule.covers_path(EDIT, file) || (rule.behavior == Behavior::Deny && rule.covers_path(READ, file))
        }) {
            findings.matched_rule(rule, &format!("Changing {}", shown(file)), path);
        }
        match (self.mode(), self.protected_name(file)) {
            (PermissionMode::Plan, _) if !file.is_within(self.config.scratch.iter()) => {
                findings.deny(format!("Plan mode allows no edits, so {} cannot be changed.", shown(file)), path);
            }
            (PermissionMode::BypassPermissions, _) | (_, None) => {}
            (_, Some(name)) => {
                let reason = format!("Changing {} needs approval, since `{name}` is protected.", shown(file));
                findings.ask(reason, path);
            }
        }
    }

    /// The first protected name in the path, below the root or the writable folder that holds it.
    fn protected_name(&self, file: &ResolvedPath) -> Option<&'static str> {
        file.spellings().into_iter().find_map(|path| {
            let mut folders = self.config.writable.iter().chain([&self.config.root]);
            let below = folders.find_map(|folder| folder.strip(path)).unwrap_or(path);
            let mut hidden = below.iter().filter(|part| part.as_encoded_bytes().starts_with(b"."));
            hidden.find_map(|part| PROTECTED.split(' ').find(|name| part.eq_ignore_ascii_case(name)))
        })
    }

    pub(super) fn check_sandbox_read(&self, file: &ResolvedPath, findings: &mut Findings) {
        if !self.is_in_read_bounds(file) {
            findings.deny(format!("The sandbox does not allow reading {}.", shown(file)), Some(&file.typed));
        }
    }

    pub(super) fn check_sandbox_write(&self, file: &ResolvedPath, findings: &mut Findings) {
        if self.config.may_write.as_ref().is_some_and(|may_write| !may_write(&file.target) || !may_write(&file.entry)) {
            let mut reason = format!("The sandbox does not allow changing {}.", shown(file));
            reason
                .extend(self.config.scratch.iter().map(|it| format!(" Put scratch files in {}.", it.named.display())));
            findings.deny(reason, Some(&file.typed));
        }
    }

    fn allows(&self, tool: &str, file: &ResolvedPath) -> bool {
        self.rules(Behavior::Allow).any(|rule| rule.covers_path(tool, file))
    }

    /// Whether the file can be read without a further allow rule. `check_sandbox_read` denies what a sandbox hides.
    pub(super) fn is_readable(&self, file: &ResolvedPath) -> bool {
        (self.config.may_read.is_some() && !self.config.bounds_grant_nothing)
            || self.is_in_known_folder(file)
            || self.allows(READ, file)
            || self.allows(EDIT, file)
    }

    pub(super) fn is_writable(&self, file: &ResolvedPath) -> bool {
        (self.config.may_write.is_some() && !self.config.bounds_grant_nothing)
            || (self.mode() == PermissionMode::AcceptEdits && file.is_within(self.working_folders()))
            || file.is_within(self.config.writable.iter())
            || self.allows(EDIT, file)
    }

    pub(super) fn require_read(&self, file: &ResolvedPath, findings: &mut Findings) {
        if !self.is_readable(file) {
            let reason = format!("No rule allows reading {}, which is outside the working folders.", shown(file));
            findings.need_rule(reason, Some(suggestion::for_path(READ, file, &self.config)), Some(&file.typed));
        }
    }

    pub(super) fn require_write(&self, file: &ResolvedPath, findings: &mut Findings) {
        if !self.is_writable(file) {
            let outside = if file.is_within(self.working_folders()) { "" } else { ", outside the working folders" };
            let reason = format!("No rule allows changing {}{outside}.", shown(file));
            findings.need_rule(reason, Some(suggestion::for_path(EDIT, file, &self.config)), Some(&file.typed));
        }
    }
}
