use std::path::Path;

use agent_core::{Behavior, Decision, Question};

use crate::rule::Rule;

/// The reasons against a call. The first denial, the first binding question and the first missing rule are kept.
#[derive(Default)]
pub(super) struct Findings {
    denial: Option<Question>,
    binding_ask: Option<Question>,
    missing_rule: Option<Question>,
    /// The allow rules that together would permit the call, unless it `is_beyond_rules`.
    rules: Vec<String>,
    is_beyond_rules: bool,
    pub(super) may_match_rule: bool,
    /// Whether a rule, the mode or a sandbox allowed a program.
    pub(super) used_rule: bool,
    /// How many reasons there are, kept or not.
    pub(super) count: usize,
    /// A sentence to follow the reason.
    pub(super) advice: Option<String>,
}

fn question(reason: String, path: Option<&Path>, binding: bool) -> Question {
    let mut question = Question::new(reason);
    question.blocked_path = path.map(Path::to_owned);
    question.binding = binding;
    question
}

impl Findings {
    /// Denies the call, so that nobody can approve it.
    pub(super) fn deny(&mut self, reason: String, path: Option<&Path>) {
        self.count += 1;
        self.denial.get_or_insert_with(|| question(reason, path, true));
    }

    /// Requires approval, whatever the allow rules say.
    pub(super) fn ask(&mut self, reason: String, path: Option<&Path>) {
        self.count += 1;
        self.binding_ask.get_or_insert_with(|| question(reason, path, true));
    }

    /// Records that a deny or ask rule matches `subject`.
    pub(super) fn matched_rule(&mut self, rule: &Rule, subject: &str, path: Option<&Path>) {
        self.may_match_rule = true;
        match rule.behavior {
            Behavior::Deny => self.deny(format!("{subject} is denied by the rule `{}`.", rule.text), path),
            _ => self.ask(format!("{subject} needs approval because of the ask rule `{}`.", rule.text), path),
        }
    }

    /// Requires approval for want of this allow rule. `None` means that no rule could allow the call.
    pub(super) fn need_rule(&mut self, reason: String, rule: Option<String>, path: Option<&Path>) {
        self.count += 1;
        self.missing_rule.get_or_insert_with(|| question(reason, path, false));
        match rule {
            Some(rule) if !self.rules.contains(&rule) => self.rules.push(rule),
            Some(_) => {}
            None => self.is_beyond_rules = true,
        }
    }

    pub(super) fn decide(mut self, tool: &str, never_asks: bool) -> Decision {
        if let Some(missing_rule) = self.missing_rule.as_mut().filter(|_| !self.is_beyond_rules) {
            let needs_whole_tool = self.rules.iter().any(|rule| rule == tool);
            missing_rule.allow_rules = if needs_whole_tool { vec![tool.to_owned()] } else { self.rules };
        }
        for question in [&mut self.denial, &mut self.binding_ask, &mut self.missing_rule].into_iter().flatten() {
            question.reason.extend(self.advice.iter().flat_map(|advice| [" ", advice]));
        }
        match (self.denial, self.binding_ask.or(self.missing_rule)) {
            (Some(question), _) => Decision::Deny(question),
            (None, Some(question)) if never_asks => Decision::Deny(question),
            (None, Some(question)) => Decision::Ask(question),
            (None, None) => Decision::Allow,
        }
    }
}
