//! What a policy holds.

use std::{path::Path, sync::Arc};

use agent_core::{Behavior, PermissionMode};

use crate::{
    McpPrefixes,
    resolved_path::Folder,
    rule::{Anchors, Rule},
    shell::Dialect,
};

type PathPredicate = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

/// The part of a policy that never changes, and that subagents share.
#[derive(Clone, Default)]
pub(crate) struct PolicyConfig {
    pub(crate) root: Folder,
    pub(crate) home: Option<Folder>,
    pub(crate) readable: Vec<Folder>,
    pub(crate) writable: Vec<Folder>,
    /// The writable folder that plan mode leaves writable.
    pub(crate) scratch: Option<Folder>,
    pub(crate) allows_bypass: bool,
    pub(crate) may_read: Option<PathPredicate>,
    pub(crate) may_write: Option<PathPredicate>,
    pub(crate) commands_are_contained: bool,
    /// Whether the sandbox's bounds only deny, so that what lies inside them still needs its rule.
    pub(crate) bounds_grant_nothing: bool,
    pub(crate) blocks_outside_reads: bool,
    pub(crate) allow_rules_are_fixed: bool,
    pub(crate) mcp_prefixes: McpPrefixes,
    pub(crate) secret_variables: Vec<String>,
    pub(crate) dialect: Dialect,
}

impl PolicyConfig {
    pub(crate) fn anchors(&self) -> Anchors<'_> {
        Anchors { root: &self.root, home: self.home.as_ref(), source: &self.root }
    }

    /// A folder as a user names it: absolute, from `~` or from the root.
    pub(crate) fn folder(&self, path: &Path) -> Folder {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => Folder::new(&home.named.join(rest)),
            _ => Folder::new(&self.root.named.join(path)),
        }
    }
}

/// The part of a policy that permission updates change.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicyState {
    /// The mode. `None` for a subagent that follows its parent's.
    pub(crate) mode: Option<PermissionMode>,
    pub(crate) folders: Vec<Folder>,
    pub(crate) initial: Vec<Arc<Rule>>,
    pub(crate) added: Vec<Arc<Rule>>,
    pub(crate) turn: Vec<Arc<Rule>>,
}

/// A policy and its ancestors at one moment.
#[derive(Clone)]
pub(crate) struct PolicySnapshot {
    pub(crate) config: Arc<PolicyConfig>,
    pub(crate) states: Vec<Arc<PolicyState>>,
}

impl PolicySnapshot {
    pub(crate) fn all_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.states.iter().flat_map(|state| state.initial.iter().chain(&state.added).chain(&state.turn))
    }

    pub(crate) fn rules(&self, behavior: Behavior) -> impl Iterator<Item = &Rule> {
        self.all_rules().map(Arc::as_ref).filter(move |rule| rule.behavior == behavior)
    }

    /// The deny rules, and then the ask rules.
    pub(crate) fn deny_and_ask_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules(Behavior::Deny).chain(self.rules(Behavior::Ask))
    }

    pub(crate) fn working_folders(&self) -> impl Iterator<Item = &Folder> + Clone {
        std::iter::once(&self.config.root).chain(self.states.iter().flat_map(|state| &state.folders))
    }

    fn modes(&self) -> impl Iterator<Item = PermissionMode> {
        self.states.iter().filter_map(|state| state.mode)
    }

    /// The strictest of the modes.
    pub(crate) fn mode(&self) -> PermissionMode {
        let freedom = |mode: &PermissionMode| match mode {
            PermissionMode::Plan => 0,
            PermissionMode::DontAsk => 1,
            PermissionMode::AcceptEdits => 3,
            PermissionMode::BypassPermissions => 4,
            _ => 2,
        };
        self.modes().min_by_key(freedom).unwrap_or_default()
    }

    /// Whether any of the modes is `dontAsk`. [`mode`](Self::mode) would hide that for a subagent in plan mode.
    pub(crate) fn never_asks(&self) -> bool {
        self.modes().any(|mode| mode == PermissionMode::DontAsk)
    }
}
