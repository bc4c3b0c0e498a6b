const SHOWN_CHARACTERS: usize = 200;

/// A rule that cannot be understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the permission rule `{rule:.SHOWN_CHARACTERS$}` in {place} is malformed: {problem}")]
#[non_exhaustive]
pub struct RuleError {
    /// The rule as it was written.
    pub rule: String,
    /// Where the rule was written, such as a flag or a file.
    pub place: String,
    /// What is wrong with the rule.
    pub problem: String,
}

impl RuleError {
    pub(crate) fn new(rule: &str, place: &str, problem: String) -> Self {
        Self { rule: rule.to_owned(), place: place.to_owned(), problem }
    }
}
