//! Which variables can be set without changing what a command runs.

use super::listed;
use crate::shell::Word;

const HARMLESS: &str = "CI LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME TZ TERM COLUMNS \
    NO_COLOR FORCE_COLOR CLICOLOR CARGO_TERM_COLOR RUST_LOG RUST_BACKTRACE NODE_ENV PYTHONUNBUFFERED \
    PYTHONDONTWRITEBYTECODE PYTHONHASHSEED GOOS GOARCH CGO_ENABLED";

/// Whether this assignment may be put in any program's environment.
pub(crate) fn is_harmless_prefix(assignment: &Word) -> bool {
    assignment.assigned_name().is_some_and(|name| listed(HARMLESS, name))
}

/// Whether this assignment is harmless as a command by itself. Lower-case names are, except a few that programs read.
pub(crate) fn is_harmless_alone(assignment: &Word) -> bool {
    let is_local = |name: &str| {
        let is_lower_case = !name.contains(|ch: char| ch.is_ascii_uppercase());
        name.len() == 1 || (is_lower_case && !name.ends_with("_proxy") && !name.starts_with("npm_"))
    };
    is_harmless_prefix(assignment) || assignment.assigned_name().is_some_and(is_local)
}
