//! Removed turns as a list: a line for each thing said and each call made.

use std::collections::HashMap;

use agent_core::{Item, ItemKind, ToolResult, ToolUse, text_of};

use super::{
    archive::{Archive, Lines, arguments, to_text},
    cut::is_assistant,
};
use crate::text::one_line;

// How many bytes of each a line holds.
/// A reply without calls is an answer or a plan, which later requests may build on.
const ANSWER: usize = 2_000;
const REMARK: usize = 400;
const NOTE: usize = 200;
const PROMPT: usize = 80;
const ARGUMENTS: usize = 300;
const ARGUMENT: usize = 160;
/// An argument of several lines is a file's content or a script, which its start identifies.
const LONG_ARGUMENT: usize = 60;
const ERROR: usize = 160;
const SHORT_RESULT: usize = 80;

/// Lists these items, and adds the whole of each to the archive.
pub(super) fn list(items: &[Item], archive: &mut Archive<'_>) -> Vec<String> {
    let results = items.iter().flat_map(|item| item.message.tool_results());
    let results: HashMap<_, _> = results.map(|result| (result.tool_use_id.as_str(), result)).collect();
    // Prompts before an earlier digest are in its list already.
    let unlisted_from = items.iter().rposition(|item| item.kind == ItemKind::Digest).unwrap_or(0);
    let mut lines = Vec::new();
    for (at, item) in items.iter().enumerate() {
        let mut calls = item.message.tool_uses().peekable();
        lines.extend(match item.kind {
            ItemKind::Prompt if at >= unlisted_from => {
                Some(format!("User: {}", one_line(&item.message.text(), PROMPT)))
            }
            ItemKind::Prompt | ItemKind::Rules | ItemKind::Digest => None,
            _ if !is_assistant(item) => text_line("Note", item, NOTE, archive),
            _ => text_line("You", item, if calls.peek().is_some() { REMARK } else { ANSWER }, archive),
        });
        lines.extend(calls.map(|call| call_line(call, results.get(call.id.as_str()).copied(), archive)));
    }
    lines
}

fn text_line(speaker: &str, item: &Item, max_bytes: usize, archive: &mut Archive<'_>) -> Option<String> {
    let whole = to_text(item.message.content());
    if whole.is_empty() {
        return None;
    }
    let words = item.message.text();
    let lines = archive.add(speaker, &whole).filter(|_| whole.len() > max_bytes || whole.len() > words.len());
    Some(format!("{speaker}: {}{}", one_line(&words, max_bytes), pointer(lines)))
}

fn call_line(call: &ToolUse, result: Option<&ToolResult>, archive: &mut Archive<'_>) -> String {
    let name = one_line(&call.name, ARGUMENT);
    let arguments: Vec<_> = arguments(call).collect();
    let mut whole: String = arguments.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    let mut outcome = String::new();
    if let Some(result) = result {
        let text = text_of(&result.content);
        whole += if result.is_error { "### Error\n" } else { "### Result\n" };
        whole += &to_text(&result.content);
        if result.is_error {
            outcome = format!(" failed: {:?}", one_line(&text, ERROR));
        } else if (1..=SHORT_RESULT).contains(&text.len()) {
            outcome = format!(" gave {:?}", one_line(&text, SHORT_RESULT));
        }
    }
    let shown = arguments.iter().map(|(name, value)| {
        let value = one_line(value, if value.trim_end().contains('\n') { LONG_ARGUMENT } else { ARGUMENT });
        if arguments.len() == 1 { value } else { format!("{name}={value}") }
    });
    let shown = one_line(&shown.collect::<Vec<_>>().join(", "), ARGUMENTS);
    format!("{name}({shown}){outcome}{}", pointer(archive.add(&format!("Call of {name}"), &whole)))
}

fn pointer(lines: Option<Lines>) -> String {
    lines.map(|lines| format!(" [{lines}]")).unwrap_or_default()
}
