use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{
    Access, Behavior, Decision, PartError, PermissionMode, PermissionPolicy, ToolUse,
    permission::{PermissionUpdate, ReadFilter},
};
use parking_lot::RwLock;

use crate::{
    PolicyBuilder, RuleError, RuleMatcher, RuleSource, judge,
    resolved_path::{Folder, ResolvedPath},
    rule::Rule,
    search_filter::SearchFilter,
    state::{PolicyConfig, PolicySnapshot, PolicyState},
};

/// Decides calls by mode and rules. Clones are the same policy: an update to one holds for all.
#[derive(Clone, derive_more::Debug)]
#[debug("Policy {{ root: {:?}, mode: {:?} }}", _0.config.root.named, self.mode())]
pub struct Policy(Arc<PolicyInner>);

struct PolicyInner {
    config: Arc<PolicyConfig>,
    parent: Option<Policy>,
    state: RwLock<Arc<PolicyState>>,
    notices: Vec<String>,
}

impl Policy {
    /// Returns a builder for a policy whose root folder is `root`.
    pub fn builder(root: impl Into<PathBuf>) -> PolicyBuilder {
        PolicyBuilder::new(root.into())
    }

    pub(crate) fn new(
        config: Arc<PolicyConfig>,
        parent: Option<Self>,
        state: PolicyState,
        notices: Vec<String>,
    ) -> Self {
        Self(Arc::new(PolicyInner { config, parent, state: RwLock::new(Arc::new(state)), notices }))
    }

    /// A policy for a subagent. It follows this one as it changes, and only narrows it: by more deny rules, and by
    /// `mode` where that is stricter. Its updates never reach this one. Errors say that the rules are in `place`.
    pub fn narrowed(
        &self,
        deny: impl IntoIterator<Item = impl Into<String>>,
        mode: Option<PermissionMode>,
        place: &str,
    ) -> Result<Self, RuleError> {
        let deny: Vec<String> = deny.into_iter().map(Into::into).collect();
        let initial = Rule::parse_list(&deny, Behavior::Deny, &self.0.config.anchors(), place)?;
        let state = PolicyState { mode, initial, ..PolicyState::default() };
        Ok(Self::new(Arc::clone(&self.0.config), Some(self.clone()), state, Vec::new()))
    }

    /// A policy for a subagent in a worktree at `to` of the repository at `from`. The root folder moves there, the
    /// rules about the repository's files cover the worktree's too, and the former root stays readable.
    pub fn in_worktree(&self, from: &Path, to: &Path) -> Self {
        let (snapshot, from, mut config) = (self.snapshot(), Folder::new(from), PolicyConfig::clone(&self.0.config));
        let root = Folder::new(&to.join(from.strip(&config.root.real).unwrap_or(Path::new(""))));
        config.readable.push(std::mem::replace(&mut config.root, root));
        let rules = snapshot.deny_and_ask_rules().chain(snapshot.rules(Behavior::Allow));
        let initial = rules.filter_map(|rule| rule.moved(&from, to).map(Arc::new)).collect();
        Self::new(Arc::new(config), Some(self.clone()), PolicyState { initial, ..PolicyState::default() }, Vec::new())
    }

    /// Reads one rule to test calls against, with this policy's folders. Errors say that it is in `place`.
    pub fn matcher(&self, rule: &str, place: &str) -> Result<RuleMatcher, RuleError> {
        self.matcher_from(rule, &place.into())
    }

    /// Like [`matcher`](Self::matcher), for a rule whose paths start where `source` says.
    pub fn matcher_from(&self, rule: &str, source: &RuleSource) -> Result<RuleMatcher, RuleError> {
        let parsed = source.with_anchors(&self.0.config, |anchors| Rule::parse(rule, Behavior::Deny, anchors));
        let rule = parsed.map_err(|problem| RuleError::new(rule, &source.place, problem))?;
        Ok(RuleMatcher::new(rule, Arc::clone(&self.0.config)))
    }

    /// Whether an allow rule names this host or a domain above it. `WebFetch` and `WebFetch(domain:*)` name none.
    pub fn names_host(&self, host: &str) -> bool {
        self.snapshot().rules(Behavior::Allow).any(|rule| rule.names_host(host))
    }

    /// Whether this command may run although no allow rule, mode or sandbox covers any program in it. It blocks.
    pub fn runs_without_rule(&self, command: &str, cwd: &Path) -> bool {
        judge::runs_without_rule(&self.snapshot(), command, cwd)
    }

    /// The allow rules in force, as they were written.
    pub fn allow_rules(&self) -> Vec<String> {
        self.snapshot().rules(Behavior::Allow).map(|rule| rule.text.clone()).collect()
    }

    /// A sentence for each of the builder's rules that is well formed but can match no call.
    pub fn notices(&self) -> &[String] {
        &self.0.notices
    }

    fn snapshot(&self) -> PolicySnapshot {
        let ancestors = std::iter::successors(Some(self), |policy| policy.0.parent.as_ref());
        let states = ancestors.map(|policy| Arc::clone(&policy.0.state.read()));
        PolicySnapshot { config: Arc::clone(&self.0.config), states: states.collect() }
    }

    fn apply(&self, update: &PermissionUpdate, state: &mut PolicyState) -> Result<(), String> {
        use PermissionUpdate::*;
        let config = &self.0.config;
        let is_subagent = self.0.parent.is_some();
        let parse = |behavior: &Behavior, texts| {
            Rule::parse_list(texts, *behavior, &config.anchors(), "a permission update")
                .map_err(|error| error.to_string())
        };
        match update {
            // A skill still runs in a subagent, with what the parent allows.
            TurnRules(Behavior::Allow, _) if is_subagent || config.allow_rules_are_fixed => {}
            AddRules(Behavior::Allow, _) | ReplaceRules(Behavior::Allow, _) if config.allow_rules_are_fixed => {
                return Err("only managed settings may give allow rules in this run".to_owned());
            }
            AddRules(Behavior::Allow, _)
            | ReplaceRules(Behavior::Allow, _)
            | AddDirectories(_)
            | RemoveDirectories(_)
                if is_subagent =>
            {
                return Err("a subagent has its parent's allow rules and working folders".to_owned());
            }
            AddRules(behavior, texts) => state.added.extend(parse(behavior, texts)?),
            ReplaceRules(behavior, texts) => {
                let rules = parse(behavior, texts)?;
                state.added.retain(|rule| rule.behavior != *behavior);
                state.added.extend(rules);
            }
            RemoveRules(behavior, texts) => {
                let is_named = |rule: &Rule| texts.iter().any(|text| text.trim() == rule.text);
                state.added.retain(|rule| rule.behavior != *behavior || !is_named(rule));
            }
            SetMode(PermissionMode::BypassPermissions) if !config.allows_bypass => {
                return Err("bypassing permissions was not enabled when this run started".to_owned());
            }
            SetMode(mode) => state.mode = Some(*mode),
            AddDirectories(paths) => state.folders.extend(paths.iter().map(|path| config.folder(path))),
            RemoveDirectories(paths) => {
                for removed in paths.iter().map(|path| config.folder(path)) {
                    state.folders.retain(|folder| folder.named != removed.named && folder.real != removed.real);
                }
            }
            TurnRules(behavior, texts) => state.turn.extend(parse(behavior, texts)?),
            EndTurn => state.turn.clear(),
        }
        Ok(())
    }
}

impl PermissionPolicy for Policy {
    fn judge(&self, call: &ToolUse, access: &Access, cwd: &Path) -> Decision {
        judge::call(&self.snapshot(), call, access, cwd)
    }

    fn hides(&self, tool: &str) -> bool {
        self.snapshot().rules(Behavior::Deny).any(|rule| rule.covers_tool(tool))
    }

    fn read_filter(&self) -> Option<ReadFilter> {
        let policy = self.snapshot();
        let is_needed =
            policy.config.may_read.is_some() || policy.config.blocks_outside_reads || policy.refuses_some_reads();
        is_needed.then(|| {
            let (root, filter) = (policy.config.root.named.clone(), SearchFilter::new(policy));
            Arc::new(move |path: &Path| filter.may_show(&ResolvedPath::new(&root.join(path)))) as ReadFilter
        })
    }

    fn mode(&self) -> PermissionMode {
        self.snapshot().mode()
    }

    fn update(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        let mut state = self.0.state.write();
        self.apply(update, Arc::make_mut(&mut state)).map_err(PartError::new)
    }
}
