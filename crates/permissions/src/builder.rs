use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Behavior, PermissionMode};

use crate::{
    McpPrefixes, Policy, RuleError,
    resolved_path::Folder,
    rule::{Anchors, Rule},
    shell::Dialect,
    state::{PolicyConfig, PolicyState},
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

    /// Makes the source's `/x` patterns start at this folder.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Reads the source's patterns as if this were the root folder, as for a repository's rules in a run that starts
    /// below it.
    pub fn rooted_at(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Calls `read` with the folders that this source's patterns start from.
    pub(crate) fn with_anchors<T>(&self, config: &PolicyConfig, read: impl FnOnce(&Anchors) -> T) -> T {
        let folder = |path: &PathBuf| Folder::new(&config.root.named.join(path));
        let (root, source) = (self.root.as_ref().map(folder), self.folder.as_ref().map(folder));
        let root = root.as_ref().unwrap_or(&config.root);
        read(&Anchors { root, source: source.as_ref().unwrap_or(root), ..config.anchors() })
    }
}

impl From<&str> for RuleSource {
    fn from(place: &str) -> Self {
        Self::new(place)
    }
}

/// Sets up a [`Policy`]. Relative folders start at the root folder.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("PolicyBuilder")]
#[must_use]
pub struct PolicyBuilder {
    root: PathBuf,
    home: Option<PathBuf>,
    mode: PermissionMode,
    working: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    lists: Vec<(Behavior, Vec<String>, RuleSource)>,
    /// Its folders are filled in by `build`.
    config: PolicyConfig,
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
        Self { config: PolicyConfig { allows_bypass, ..self.config }, ..self }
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

    /// Adds a [writable folder](Self::writable_folder) for throwaway files, which can be written in plan mode too.
    pub fn scratch_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = self.root.join(folder.into());
        self.config.scratch = Some(Folder::new(&folder));
        self.writable_folder(folder)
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
        Self { config: PolicyConfig { may_read: Some(Arc::new(bound)), ..self.config }, ..self }
    }

    /// A sandbox's bounds on writing, which work as those on reading do.
    pub fn may_write(self, bound: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { config: PolicyConfig { may_write: Some(Arc::new(bound)), ..self.config }, ..self }
    }

    /// Says that a sandbox holds shell commands to its bounds, so that they need no allow rule.
    pub fn commands_are_contained(self, commands_are_contained: bool) -> Self {
        Self { config: PolicyConfig { commands_are_contained, ..self.config }, ..self }
    }

    /// Makes a sandbox's bounds only deny: files inside them need the rules that they would need without a sandbox.
    pub fn bounds_grant_nothing(self, bounds_grant_nothing: bool) -> Self {
        Self { config: PolicyConfig { bounds_grant_nothing, ..self.config }, ..self }
    }

    /// Denies reading outside the working, readable and writable folders, in every mode and whatever the allow rules say.
    pub fn block_outside_reads(self, blocks_outside_reads: bool) -> Self {
        Self { config: PolicyConfig { blocks_outside_reads, ..self.config }, ..self }
    }

    /// Lets no update add an allow rule.
    pub fn fix_allow_rules(self, allow_rules_are_fixed: bool) -> Self {
        Self { config: PolicyConfig { allow_rules_are_fixed, ..self.config }, ..self }
    }

    /// The run's MCP servers, so that an allow rule for `db` does not reach the tools of `db__prod`.
    pub fn mcp_prefixes(self, mcp_prefixes: McpPrefixes) -> Self {
        Self { config: PolicyConfig { mcp_prefixes, ..self.config }, ..self }
    }

    /// Names the variables that hold secrets. A command that expands one needs a rule, even if it only reads.
    pub fn secret_variables(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let secret_variables = names.into_iter().map(Into::into).collect();
        Self { config: PolicyConfig { secret_variables, ..self.config }, ..self }
    }

    /// Says that `sh` runs the commands, so that one with syntax of bash's own is not understood.
    pub fn posix_shell(self, is_posix: bool) -> Self {
        let dialect = if is_posix { Dialect::Posix } else { Dialect::Bash };
        Self { config: PolicyConfig { dialect, ..self.config }, ..self }
    }

    /// Reads the rules and follows the links in the folders' names.
    pub fn build(self) -> Result<Policy, RuleError> {
        let folder = |path: &PathBuf| Folder::new(&self.root.join(path));
        let config = PolicyConfig {
            root: Folder::new(&self.root),
            home: self.home.as_ref().map(folder),
            readable: self.readable.iter().map(folder).collect(),
            writable: self.writable.iter().map(folder).collect(),
            allows_bypass: self.config.allows_bypass || self.mode == PermissionMode::BypassPermissions,
            ..self.config
        };
        let mut state = PolicyState { mode: Some(self.mode), ..PolicyState::default() };
        state.folders.extend(self.working.iter().map(|path| config.folder(path)));
        let mut notices = Vec::new();
        for (behavior, texts, source) in &self.lists {
            let rules = source.with_anchors(&config, |anchors| {
                let mut texts = texts.clone();
                // Skipping an allow rule only narrows. Skipping an exception to one would widen.
                texts.retain(|text| {
                    let may_skip = *behavior == Behavior::Allow && !text.contains("(!");
                    let problem = may_skip.then(|| Rule::parse(text, *behavior, anchors).err()).flatten();
                    let skipped = problem
                        .map(|why| format!("the allow rule `{text:.200}` in {} is skipped: {why}", source.place));
                    skipped.map(|notice| notices.push(notice)).is_none()
                });
                Rule::parse_list(&texts, *behavior, anchors, &source.place)
            })?;
            for (text, why) in rules.iter().filter_map(|rule| Some((&rule.text, rule.why_ineffective()?))) {
                notices.push(format!("the permission rule `{text}` in {} has no effect: {why}", source.place));
            }
            state.initial.extend(rules);
        }
        Ok(Policy::new(Arc::new(config), None, state, notices))
    }
}
