use std::sync::Arc;

use agent_core::{hook::HookPoint, tool::former_tool_name};
use fancy_regex::Regex;

/// Chooses the subjects for which a hook runs.
#[derive(Clone, Debug)]
pub(crate) enum Matcher {
    All,
    Names(Vec<String>),
    Pattern(Arc<Regex>),
}

impl Matcher {
    /// The error says what is wrong with the pattern.
    pub(crate) fn parse(text: &str, point: HookPoint) -> Result<Self, String> {
        let has_subject = !matches!(point, HookPoint::UserPromptSubmit | HookPoint::Stop);
        if !has_subject || matches!(text.trim(), "" | "*") {
            Ok(Self::All)
        } else if text.chars().all(|c| c.is_ascii_alphanumeric() || " _-,|".contains(c)) {
            Ok(Self::Names(text.split([',', '|']).map(|name| name.trim().to_owned()).collect()))
        } else {
            let pattern = Regex::new(text).map_err(|error| format!("`{text}` is not a regular expression: {error}"))?;
            Ok(Self::Pattern(Arc::new(pattern)))
        }
    }

    pub(crate) fn matches(&self, point: HookPoint, subject: &str) -> bool {
        // Settings still call the subagent tool by its former name.
        self.accepts(subject)
            || (has_tool_call(point) && former_tool_name(subject).is_some_and(|name| self.accepts(name)))
    }

    fn accepts(&self, subject: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|name| name == subject),
            // A pattern that hits its backtracking limit counts as a match, so that it cannot switch a guard off.
            Self::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
        }
    }
}

pub(crate) fn has_tool_call(point: HookPoint) -> bool {
    use HookPoint::{PermissionRequest, PostToolUse, PostToolUseFailure, PreToolUse};
    matches!(point, PreToolUse | PostToolUse | PostToolUseFailure | PermissionRequest)
}
