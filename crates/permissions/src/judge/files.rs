//! Judges reading and writing one path, for file tools and commands alike.

use std::path::Path;

use agent_core::{Behavior, PermissionMode};

use super::{Findings, suggestion};
use crate::{place::Place, state::View};

/// Files and folders whose content some program later runs or obeys.
const PROTECTED: &str = ".git .claude .husky .cargo .githooks .vscode .idea .devcontainer .yarn .mvn .ssh \
    .mcp.json .claude.json .gitconfig .gitmodules .bashrc .bash_profile .bash_login .bash_logout .bash_aliases \
    .profile .zshrc .zprofile .zshenv .zlogin .zlogout .envrc .npmrc .yarnrc .yarnrc.yml .ripgreprc \
    .pre-commit-config.yaml";

/// The path as messages show it, with its target if a link leads elsewhere.
fn shown(place: &Place) -> String {
    match place.typed == place.target {
        true => place.typed.display().to_string(),
        false => format!("{} (which leads to {})", place.typed.display(), place.target.display()),
    }
}

fn guard_depth(place: &Place, findings: &mut Findings) {
    if place.is_too_deep {
        let reason = format!("{:.200} lies too deep to tell where it leads.", place.typed.display().to_string());
        findings.guard(reason, Some(&place.typed));
    }
}

impl View {
    pub(crate) fn refuses_some_reads(&self) -> bool {
        self.refusing_rules().any(|rule| rule.is_path_rule_of("Read"))
    }

    /// Whether a search may show this file.
    pub(crate) fn may_show(&self, path: &Path) -> bool {
        let place = Place::new(&self.setup.root.named.join(path));
        !place.is_too_deep
            && self.is_in_read_bounds(&place)
            && !self.is_blocked_outside(&place)
            && !self.refusing_rules().any(|rule| rule.covers_path("Read", &place))
    }

    fn is_granted(&self, place: &Place) -> bool {
        place.is_within(self.setup.readable.iter().chain(&self.setup.writable))
    }

    fn is_in_open_folder(&self, place: &Place) -> bool {
        place.is_within(self.working_folders().chain(&self.setup.readable).chain(&self.setup.writable))
    }

    fn is_blocked_outside(&self, place: &Place) -> bool {
        self.setup.blocks_outside_reads && !self.is_in_open_folder(place)
    }

    fn is_in_read_bounds(&self, place: &Place) -> bool {
        self.setup.may_read.as_ref().is_none_or(|may_read| may_read(&place.target) || self.is_granted(place))
    }

    pub(super) fn guard_read(&self, place: &Place, findings: &mut Findings) {
        guard_depth(place, findings);
        if let Some(rule) = self.refusing_rules().find(|rule| rule.covers_path("Read", place)) {
            findings.rule(rule, &format!("Reading {}", shown(place)), Some(&place.typed));
        }
        if self.is_blocked_outside(place) {
            let reason = format!("A setting forbids reading {}, which is outside the working folders.", shown(place));
            findings.deny(reason, Some(&place.typed));
        }
    }

    pub(super) fn guard_write(&self, place: &Place, findings: &mut Findings) {
        guard_depth(place, findings);
        let path = Some(&*place.typed);
        let mut rules = self.refusing_rules();
        if let Some(rule) = rules.find(|rule| {
            rule.covers_path("Edit", place) || (rule.behavior == Behavior::Deny && rule.covers_path("Read", place))
        }) {
            findings.rule(rule, &format!("Changing {}", shown(place)), path);
        }
        match (self.mode(), self.protected_name(place)) {
            (PermissionMode::Plan, _) => {
                findings.deny(format!("Plan mode allows no edits, so {} cannot be changed.", shown(place)), path);
            }
            (PermissionMode::BypassPermissions, _) | (_, None) => {}
            (_, Some(name)) => {
                let reason = format!("Changing {} needs approval, since `{name}` is protected.", shown(place));
                findings.guard(reason, path);
            }
        }
    }

    /// The first protected name in the path, below the root or the writable folder that holds it.
    fn protected_name(&self, place: &Place) -> Option<&'static str> {
        place.spellings().into_iter().find_map(|path| {
            let mut folders = self.setup.writable.iter().chain([&self.setup.root]);
            let below = folders.find_map(|folder| folder.strip(path)).unwrap_or(path);
            let mut hidden = below.iter().filter(|part| part.as_encoded_bytes().starts_with(b"."));
            hidden.find_map(|part| PROTECTED.split(' ').find(|name| part.eq_ignore_ascii_case(name)))
        })
    }

    pub(super) fn bound_read(&self, place: &Place, findings: &mut Findings) {
        if !self.is_in_read_bounds(place) {
            findings.deny(format!("The sandbox does not allow reading {}.", shown(place)), Some(&place.typed));
        }
    }

    pub(super) fn bound_write(&self, place: &Place, findings: &mut Findings) {
        if self.setup.may_write.as_ref().is_some_and(|may_write| !may_write(&place.target) || !may_write(&place.entry))
        {
            findings.deny(format!("The sandbox does not allow changing {}.", shown(place)), Some(&place.typed));
        }
    }

    fn allows(&self, tool: &str, place: &Place) -> bool {
        self.rules(Behavior::Allow).any(|rule| rule.covers_path(tool, place))
    }

    /// Whether reading it needs no further allow rule. What lies outside a sandbox's bounds is denied elsewhere.
    pub(super) fn is_readable(&self, place: &Place) -> bool {
        (self.setup.may_read.is_some() && !self.setup.bounds_grant_nothing)
            || self.is_in_open_folder(place)
            || self.allows("Read", place)
            || self.allows("Edit", place)
    }

    pub(super) fn is_writable(&self, place: &Place) -> bool {
        (self.setup.may_write.is_some() && !self.setup.bounds_grant_nothing)
            || (self.mode() == PermissionMode::AcceptEdits && place.is_within(self.working_folders()))
            || place.is_within(self.setup.writable.iter())
            || self.allows("Edit", place)
    }

    pub(super) fn require_read(&self, place: &Place, findings: &mut Findings) {
        if !self.is_readable(place) {
            let reason = format!("No rule allows reading {}, which is outside the working folders.", shown(place));
            findings.need(reason, Some(suggestion::for_path("Read", place, &self.setup)), Some(&place.typed));
        }
    }

    pub(super) fn require_write(&self, place: &Place, findings: &mut Findings) {
        if !self.is_writable(place) {
            let outside = if place.is_within(self.working_folders()) { "" } else { ", outside the working folders" };
            let reason = format!("No rule allows changing {}{outside}.", shown(place));
            findings.need(reason, Some(suggestion::for_path("Edit", place, &self.setup)), Some(&place.typed));
        }
    }
}
