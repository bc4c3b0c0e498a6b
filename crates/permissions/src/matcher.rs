use std::{path::Path, sync::Arc};

use agent_core::{
    Access, ToolUse,
    tool::names::{EDIT, READ},
};

use crate::{
    judge,
    resolved_path::ResolvedPath,
    rule::Rule,
    state::{PolicyConfig, PolicySnapshot, PolicyState},
};

/// One rule to test calls against, from [`Policy::matcher`](crate::Policy::matcher).
#[derive(Clone, derive_more::Debug)]
#[debug("RuleMatcher({:?})", rule.text)]
pub struct RuleMatcher {
    rule: Arc<Rule>,
    config: Arc<PolicyConfig>,
}

impl RuleMatcher {
    pub(crate) fn new(rule: Rule, config: Arc<PolicyConfig>) -> Self {
        Self { rule: Arc::new(rule), config }
    }

    /// Whether the rule matches, as widely as a deny rule does: any part of a command is enough, and a command that
    /// is not understood matches every `Bash` rule. Here a path may follow any file tool's name, as in `Write(*.rs)`.
    pub fn matches(&self, call: &ToolUse, access: &Access, cwd: &Path) -> bool {
        let rule = &self.rule;
        let covers = |tool, path: &Path| {
            let file = ResolvedPath::new(&cwd.join(path));
            rule.covers_path(tool, &file) || rule.covers_path(&call.name, &file)
        };
        rule.covers_call(call)
            || match access {
                Access::Read(path) => covers(READ, path),
                Access::Write(path) => covers(EDIT, path),
                Access::Fetch(host) => rule.covers_host(host),
                Access::Named(name) => rule.covers_name(&call.name, name),
                Access::Command(command) if rule.command().is_some() => {
                    let state = PolicyState { initial: vec![Arc::clone(rule)], ..PolicyState::default() };
                    let policy = PolicySnapshot { config: Arc::clone(&self.config), states: vec![Arc::new(state)] };
                    judge::may_match_a_rule(&policy, call, command, cwd)
                }
                _ => false,
            }
    }
}
