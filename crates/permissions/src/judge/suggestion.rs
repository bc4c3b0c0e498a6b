//! Writes the rule that would allow something.

use std::path::Path;

use agent_core::{Behavior, permission::escape_rule_content, tool::names::BASH};

use crate::{resolved_path::ResolvedPath, rule::Rule, shell::Word, state::PolicyConfig};

const MAX_EXACT_BYTES: usize = 200;

/// A rule of `tool` for this path, or for the nearest folder that holds both a link and its target.
pub(super) fn for_path(tool: &str, file: &ResolvedPath, config: &PolicyConfig) -> String {
    let rule_for = |path: &Path| {
        let (start, rest) = match config.root.strip(path) {
            Some(rest) => ("./", rest),
            None => ("//", path.strip_prefix("/").ok()?),
        };
        let mut pattern = start.to_owned();
        for ch in rest.to_str()?.chars() {
            match ch {
                '*' | '?' | '[' | ']' | '{' | '}' | '\\' => pattern.extend(['\\', ch]),
                // A rule is shown on one line.
                '\n' => pattern.push('?'),
                _ => pattern.push(ch),
            }
        }
        let ending = if rest.as_os_str().is_empty() { "**" } else { "/**" };
        pattern.push_str(if path == file.target && !path.is_dir() { "" } else { ending });
        let text = format!("{tool}({})", escape_rule_content(&pattern));
        Rule::parse(&text, Behavior::Allow, &config.anchors()).ok()?.covers_path(tool, file).then_some(text)
    };
    let short_enough = file.target.ancestors().filter(|path| path.as_os_str().len() < 4096);
    short_enough.filter_map(rule_for).next().unwrap_or_else(|| format!("{tool}(//**)"))
}

/// Whether this text, put in a rule, stands for itself alone and survives in a list of rules.
fn is_literal(text: &str) -> bool {
    !text.is_empty() && text == text.trim() && !text.contains(['*', '(', ')', '\n'])
}

/// A rule for exactly this command.
pub(super) fn exact(typed: &str) -> Option<String> {
    let reads_as_prefix = typed.ends_with(":*") || typed.ends_with(" *");
    let is_usable = typed == typed.trim() && !reads_as_prefix && !matches!(typed, "" | "*");
    (is_usable && typed.len() <= 10 * MAX_EXACT_BYTES).then(|| format!("{BASH}({})", escape_rule_content(typed)))
}

/// A rule for this command: exact if it is short and simple, or else for its program and subcommand.
pub(super) fn for_command(typed: &str, assignments: &[Word], words: &[Word]) -> Option<String> {
    if is_literal(typed) && typed.len() <= MAX_EXACT_BYTES {
        return exact(typed);
    }
    let is_subcommand = |word: &&Word| word.text.bytes().all(|byte| byte.is_ascii_lowercase()) && word.raw == word.text;
    let start = assignments.iter().chain(words.first()).chain(words.get(1).filter(is_subcommand));
    let prefix = start.map(Word::canonical).collect::<Vec<_>>().join(" ");
    let is_usable = !words.is_empty() && is_literal(&prefix) && prefix.len() <= MAX_EXACT_BYTES;
    if is_usable { Some(format!("{BASH}({} *)", escape_rule_content(&prefix))) } else { exact(typed) }
}
