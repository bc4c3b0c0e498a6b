//! Which variables can be set without changing what a command runs, and which a command expands.

use super::listed;
use crate::shell::{Command, Word, WordKind};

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

/// The first of the `secrets` whose value the shell may put into this command.
pub(crate) fn secret_in<'a>(command: &Command, secrets: &'a [String]) -> Option<&'a str> {
    let words = command.assignments.iter().chain(&command.words).chain(&command.loop_words);
    let expanded = || words.clone().filter(|word| word.kind == WordKind::Unknown).map(|word| &word.raw);
    // Braces are expanded first, so `$TO{KEN,}` names `TOKEN`.
    let may_build_name = |raw: &String| {
        let has_braces = raw.match_indices('{').any(|(at, _)| !raw[..at].ends_with('$'));
        raw.contains('$') && has_braces && (raw.contains(',') || raw.contains(".."))
    };
    let texts: Vec<_> = expanded().chain(&command.expanded_input).map(|text| text.replace("\\\n", "")).collect();
    let names = texts.iter().flat_map(|text| text.split('$').skip(1)).filter_map(|rest| {
        rest.trim_start_matches(['{', '#']).split(|ch: char| !ch.is_ascii_alphanumeric() && ch != '_').next()
    });
    // These hold the last command's words.
    let is_unclear = expanded().any(may_build_name) || names.clone().any(|name| listed("_ BASH_ARGV", name));
    secrets.iter().map(String::as_str).find(|secret| is_unclear || names.clone().any(|name| name == *secret))
}
