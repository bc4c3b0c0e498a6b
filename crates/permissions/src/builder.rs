use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Behavior, PermissionMode};

use crate::{
    McpPrefixes, Policy, RuleError,
    place::Folder,
    rule::{Anchors, Rule},
    state::{Bound, Setup, State},
};

/// Where a list of rules was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleSource {
    pub(crate) place: String,
    folder: Option<PathBuf>,
    root: Option<PathBuf>,
}

impl RuleSource {
    /// A source that errors call `place`, such as a flag or a file. Its `/x` patterns start at the root folder.
    pub fn new(place: impl Into<String>) -> Self {
        Self { place: place.into(), folder: None, root: None }
    }

    /// Makes its `/x` patterns start at this folder.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Reads its patterns as if this were the root folder, as for a repository's rules in a run that starts below it.
    pub fn rooted_at(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Calls `read` with the folders that this source's patterns start from.
    pub(crate) fn with_anchors<T>(&self, setup: &Setup, read: impl FnOnce(&Anchors) -> T) -> T {
        let folder = |path: &PathBuf| Folder::new(&setup.root.named.join(path));
        let (root, source) = (self.root.as_ref().map(folder), self.folder.as_ref().map(folder));
        let root = root.as_ref().unwrap_or(&setup.root);
        read(&Anchors { root, source: source.as_ref().unwrap_or(root), ..setup.anchors() })
    }
}

impl From<&str> for RuleSource {
    fn from(place: &str) -> Self {
        Self::new(place)
    }
}

/// Sets up a [`Policy`]. Relative folders start at the root folder.
#[derive(Clone, Default)]
#[must_use]
pub struct PolicyBuilder {
    root: PathBuf,
    home: Option<PathBuf>,
    mode: PermissionMode,
    allows_bypass: bool,
    working: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    lists: Vec<(Behavior, Vec<String>, RuleSource)>,
    may_read: Option<Bound>,
    may_write: Option<Bound>,
    commands_are_contained: bool,
    bounds_grant_nothing: bool,
    blocks_outside_reads: bool,
    allow_rules_are_fixed: bool,
    mcp_prefixes: McpPrefixes,
}

impl PolicyBuilder {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// The folder that `~` stands for. Without it, a rule that starts with `~` is an error.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// The mode to start in.
    pub fn mode(self, mode: PermissionMode) -> Self {
        Self { mode, ..self }
    }

    /// Lets an update switch to bypassing permissions. That is refused otherwise, unless the policy started so.
    pub fn allow_bypass(self, allows_bypass: bool) -> Self {
        Self { allows_bypass, ..self }
    }

    /// Adds a working folder beside the root.
    pub fn working_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.working.push(folder.into());
        self
    }

    /// Adds a folder that can be read without a rule, even where [`may_read`](Self::may_read) says no.
    pub fn readable_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.readable.push(folder.into());
        self
    }

    /// Adds a folder that can be read and written without a rule, even under a protected folder such as `.claude`.
    /// Plan mode and [`may_write`](Self::may_write) still hold there.
    pub fn writable_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.writable.push(folder.into());
        self
    }

    /// Adds a list of rules. A `!` pattern makes an exception only to the rules before it in the same list.
    pub fn rules(
        mut self,
        behavior: Behavior,
        rules: impl IntoIterator<Item = impl Into<String>>,
        source: impl Into<RuleSource>,
    ) -> Self {
        self.lists.push((behavior, rules.into_iter().map(Into::into).collect(), source.into()));
        self
    }

    /// A sandbox's bounds on reading, asked about resolved paths. Inside them no allow rule is needed; outside them
    /// every mode denies.
    pub fn may_read(self, bound: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { may_read: Some(Arc::new(bound)), ..self }
    }

    /// A sandbox's bounds on writing, which work as those on reading do.
    pub fn may_write(self, bound: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { may_write: Some(Arc::new(bound)), ..self }
    }

    /// Says that a sandbox holds shell commands to its bounds, so that they need no allow rule.
    pub fn commands_are_contained(self, commands_are_contained: bool) -> Self {
        Self { commands_are_contained, ..self }
    }

    /// Makes a sandbox's bounds only deny: files inside them need the rules that they would need without a sandbox.
    pub fn bounds_grant_nothing(self, bounds_grant_nothing: bool) -> Self {
        Self { bounds_grant_nothing, ..self }
    }

    /// Denies reading outside the working, readable and writable folders, in every mode and whatever the allow rules say.
    pub fn block_outside_reads(self, blocks_outside_reads: bool) -> Self {
        Self { blocks_outside_reads, ..self }
    }

    /// Lets no update add an allow rule.
    pub fn fix_allow_rules(self, allow_rules_are_fixed: bool) -> Self {
        Self { allow_rules_are_fixed, ..self }
    }

    /// The run's MCP servers, so that an allow rule for `db` does not reach the tools of `db__prod`.
    pub fn mcp_prefixes(self, mcp_prefixes: McpPrefixes) -> Self {
        Self { mcp_prefixes, ..self }
    }

    /// Reads the rules and follows the links in the folders' names.
    pub fn build(self) -> Result<Policy, RuleError> {
        let folder = |path: &PathBuf| Folder::new(&self.root.join(path));
        let setup = Setup {
            root: Folder::new(&self.root),
            home: self.home.as_ref().map(folder),
            readable: self.readable.iter().map(folder).collect(),
            writable: self.writable.iter().map(folder).collect(),
            allows_bypass: self.allows_bypass || self.mode == PermissionMode::BypassPermissions,
            may_read: self.may_read,
            may_write: self.may_write,
            commands_are_contained: self.commands_are_contained,
            bounds_grant_nothing: self.bounds_grant_nothing,
            blocks_outside_reads: self.blocks_outside_reads,
            allow_rules_are_fixed: self.allow_rules_are_fixed,
            mcp_prefixes: self.mcp_prefixes,
        };
        let mut state = State { mode: Some(self.mode), ..State::default() };
        state.folders.extend(self.working.iter().map(|path| setup.folder(path)));
        let mut notices = Vec::new();
        for (behavior, texts, source) in &self.lists {
            let rules =
                source.with_anchors(&setup, |anchors| Rule::parse_list(texts, *behavior, anchors, &source.place))?;
            notices.extend(rules.iter().filter_map(|rule| {
                Some(format!("the permission rule `{}` in {} has no effect: {}", rule.text, source.place, rule.flaw()?))
            }));
            state.given.extend(rules);
        }
        Ok(Policy::new(Arc::new(setup), None, state, notices))
    }
}

impl fmt::Debug for PolicyBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PolicyBuilder").finish_non_exhaustive()
    }
}
