use std::{fmt, path::Path, sync::Arc};

use agent_core::{Access, ToolUse};

use crate::{
    judge,
    place::Place,
    rule::Rule,
    state::{Setup, State, View},
};

/// One rule to test calls against, from [`Policy::matcher`](crate::Policy::matcher).
#[derive(Clone)]
pub struct RuleMatcher {
    rule: Arc<Rule>,
    setup: Arc<Setup>,
}

impl RuleMatcher {
    pub(crate) fn new(rule: Rule, setup: Arc<Setup>) -> Self {
        Self { rule: Arc::new(rule), setup }
    }

    /// Whether the rule matches, as widely as a deny rule does: any part of a command is enough, and a command that
    /// is not understood matches every `Bash` rule. Here a path may follow any file tool's name, as in `Write(*.rs)`.
    pub fn matches(&self, call: &ToolUse, access: &Access, cwd: &Path) -> bool {
        let rule = &self.rule;
        let covers = |family, path: &Path| {
            let place = Place::new(&cwd.join(path));
            rule.covers_path(family, &place) || rule.covers_path(&call.name, &place)
        };
        rule.covers_call(call)
            || match access {
                Access::Read(path) => covers("Read", path),
                Access::Write(path) => covers("Edit", path),
                Access::Fetch(host) => rule.covers_host(host),
                Access::Named(name) => rule.covers_name(&call.name, name),
                Access::Command(command) if rule.command().is_some() => {
                    let state = State { given: vec![Arc::clone(rule)], ..State::default() };
                    let view = View { setup: Arc::clone(&self.setup), states: vec![Arc::new(state)] };
                    judge::may_match_a_rule(&view, call, command, cwd)
                }
                _ => false,
            }
    }
}

impl fmt::Debug for RuleMatcher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("RuleMatcher").field(&self.rule.text).finish()
    }
}
