use std::{
    fmt,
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
    rule::Rule,
    state::{Setup, State, View},
};

/// Decides calls by mode and rules. Clones are the same policy: an update to one holds for all.
#[derive(Clone)]
pub struct Policy(Arc<Shared>);

struct Shared {
    setup: Arc<Setup>,
    parent: Option<Policy>,
    state: RwLock<Arc<State>>,
    notices: Vec<String>,
}

impl Policy {
    /// Starts on a policy for the work in `root`.
    pub fn builder(root: impl Into<PathBuf>) -> PolicyBuilder {
        PolicyBuilder::new(root.into())
    }

    pub(crate) fn new(setup: Arc<Setup>, parent: Option<Self>, state: State, notices: Vec<String>) -> Self {
        Self(Arc::new(Shared { setup, parent, state: RwLock::new(Arc::new(state)), notices }))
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
        let given = Rule::parse_list(&deny, Behavior::Deny, &self.0.setup.anchors(), place)?;
        let state = State { mode, given, ..State::default() };
        Ok(Self::new(Arc::clone(&self.0.setup), Some(self.clone()), state, Vec::new()))
    }

    /// Reads one rule to test calls against, with this policy's folders. Errors say that it is in `place`.
    pub fn matcher(&self, rule: &str, place: &str) -> Result<RuleMatcher, RuleError> {
        self.matcher_from(rule, &place.into())
    }

    /// The same, for a rule whose paths start where its source says.
    pub fn matcher_from(&self, rule: &str, source: &RuleSource) -> Result<RuleMatcher, RuleError> {
        let parsed = source.with_anchors(&self.0.setup, |anchors| Rule::parse(rule, Behavior::Deny, anchors));
        let rule = parsed.map_err(|problem| RuleError::new(rule, &source.place, problem))?;
        Ok(RuleMatcher::new(rule, Arc::clone(&self.0.setup)))
    }

    /// Whether an allow rule names this host or a domain above it. `WebFetch` and `WebFetch(domain:*)` name none.
    pub fn names_host(&self, host: &str) -> bool {
        self.view().rules(Behavior::Allow).any(|rule| rule.names_host(host))
    }

    /// A sentence for each of the builder's rules that is well formed but can match no call.
    pub fn notices(&self) -> &[String] {
        &self.0.notices
    }

    fn view(&self) -> View {
        let line = std::iter::successors(Some(self), |policy| policy.0.parent.as_ref());
        let states = line.map(|policy| Arc::clone(&policy.0.state.read()));
        View { setup: Arc::clone(&self.0.setup), states: states.collect() }
    }

    fn apply(&self, update: &PermissionUpdate, state: &mut State) -> Result<(), String> {
        use PermissionUpdate::*;
        let setup = &self.0.setup;
        let is_subagent = self.0.parent.is_some();
        let parse = |behavior: &Behavior, texts| {
            Rule::parse_list(texts, *behavior, &setup.anchors(), "a permission update")
                .map_err(|error| error.to_string())
        };
        match update {
            // A skill still runs in a subagent, with what the parent allows.
            TurnRules(Behavior::Allow, _) if is_subagent || setup.allow_rules_are_fixed => {}
            AddRules(Behavior::Allow, _) | ReplaceRules(Behavior::Allow, _) if setup.allow_rules_are_fixed => {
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
                state
                    .added
                    .retain(|rule| rule.behavior != *behavior || texts.iter().all(|text| text.trim() != rule.text));
            }
            SetMode(PermissionMode::BypassPermissions) if !setup.allows_bypass => {
                return Err("bypassing permissions was not enabled when this run started".to_owned());
            }
            SetMode(mode) => state.mode = Some(*mode),
            AddDirectories(paths) => state.folders.extend(paths.iter().map(|path| setup.folder(path))),
            RemoveDirectories(paths) => {
                for removed in paths.iter().map(|path| setup.folder(path)) {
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
        judge::call(&self.view(), call, access, cwd)
    }

    fn hides(&self, tool: &str) -> bool {
        self.view().rules(Behavior::Deny).any(|rule| rule.covers_tool(tool))
    }

    fn read_filter(&self) -> Option<ReadFilter> {
        let view = self.view();
        let is_needed = view.setup.may_read.is_some() || view.setup.blocks_outside_reads || view.refuses_some_reads();
        is_needed.then(|| Arc::new(move |path: &Path| view.may_show(path)) as ReadFilter)
    }

    fn mode(&self) -> PermissionMode {
        self.view().mode()
    }

    fn update(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        let mut state = self.0.state.write();
        self.apply(update, Arc::make_mut(&mut state)).map_err(PartError::new)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = &self.0.setup.root.named;
        formatter.debug_struct("Policy").field("root", root).field("mode", &self.mode()).finish_non_exhaustive()
    }
}
