//! Decides which files a search may show, in a time that does not grow with the number of rules.

use std::sync::Arc;

use agent_core::{Behavior, tool::names::READ};
use aho_corasick::AhoCorasick;

use crate::{resolved_path::ResolvedPath, rule::Rule, state::PolicySnapshot};

pub(crate) struct SearchFilter {
    policy: PolicySnapshot,
    /// The deny and ask rules on reading, once for each of the `literals`.
    rules: Vec<Arc<Rule>>,
    /// A rule can match only a path that holds one of its literals.
    literals: Option<AhoCorasick>,
}

impl SearchFilter {
    pub(crate) fn new(policy: PolicySnapshot) -> Self {
        let refusing = policy.all_rules().filter(|rule| rule.behavior != Behavior::Allow && rule.is_path_rule_of(READ));
        let pairs = refusing.flat_map(|rule| rule.path_literals().iter().map(|literal| (Arc::clone(rule), literal)));
        let (rules, literals): (Vec<_>, Vec<_>) = pairs.unzip();
        let literals = AhoCorasick::new(literals).ok();
        Self { policy, rules, literals }
    }

    pub(crate) fn may_show(&self, file: &ResolvedPath) -> bool {
        !file.is_too_deep
            && self.policy.is_in_read_bounds(file)
            && !self.policy.is_blocked_outside(file)
            && !self.is_refused(file)
    }

    fn is_refused(&self, file: &ResolvedPath) -> bool {
        let Some(literals) = &self.literals else { return self.rules.iter().any(|rule| rule.covers_path(READ, file)) };
        let mut spellings = file.spellings().map(|path| path.as_os_str().as_encoded_bytes()).to_vec();
        spellings.dedup();
        let found = spellings.into_iter().flat_map(|path| literals.find_overlapping_iter(path));
        let mut candidates: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().any(|index| self.rules[index].covers_path(READ, file))
    }
}
