use std::path::Path;

use agent_core::{Behavior, Decision, Question};

use crate::rule::Rule;

/// What stands in the way of a call. Of each strength, the first reason is kept.
#[derive(Default)]
pub(super) struct Findings {
    denial: Option<Question>,
    guard: Option<Question>,
    need: Option<Question>,
    /// The rules that would meet all needs, unless one `is_beyond_rules`.
    rules: Vec<String>,
    is_beyond_rules: bool,
    pub(super) may_match_rule: bool,
}

fn question(reason: String, path: Option<&Path>, binding: bool) -> Question {
    let mut question = Question::new(reason);
    question.blocked_path = path.map(Path::to_owned);
    question.binding = binding;
    question
}

impl Findings {
    /// Nobody can approve it.
    pub(super) fn deny(&mut self, reason: String, path: Option<&Path>) {
        self.denial.get_or_insert_with(|| question(reason, path, true));
    }

    /// Somebody must approve it, whatever the allow rules say.
    pub(super) fn guard(&mut self, reason: String, path: Option<&Path>) {
        self.guard.get_or_insert_with(|| question(reason, path, true));
    }

    /// A deny or ask rule matches `subject`.
    pub(super) fn rule(&mut self, rule: &Rule, subject: &str, path: Option<&Path>) {
        self.may_match_rule = true;
        match rule.behavior {
            Behavior::Deny => self.deny(format!("{subject} is denied by the rule `{}`.", rule.text), path),
            _ => self.guard(format!("{subject} needs approval because of the ask rule `{}`.", rule.text), path),
        }
    }

    /// It needs approval, or else this rule.
    pub(super) fn need(&mut self, reason: String, rule: Option<String>, path: Option<&Path>) {
        self.need.get_or_insert_with(|| question(reason, path, false));
        match rule {
            Some(rule) if !self.rules.contains(&rule) => self.rules.push(rule),
            Some(_) => {}
            None => self.is_beyond_rules = true,
        }
    }

    pub(super) fn decide(mut self, tool: &str, never_asks: bool) -> Decision {
        if let Some(need) = self.need.as_mut().filter(|_| !self.is_beyond_rules) {
            let needs_whole_tool = self.rules.iter().any(|rule| rule == tool);
            need.allow_rules = if needs_whole_tool { vec![tool.to_owned()] } else { self.rules };
        }
        match (self.denial, self.guard.or(self.need)) {
            (Some(question), _) => Decision::Deny(question),
            (None, Some(question)) if never_asks => Decision::Deny(question),
            (None, Some(question)) => Decision::Ask(question),
            (None, None) => Decision::Allow,
        }
    }
}
