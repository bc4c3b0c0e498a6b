//! Text from models and repositories, without the characters that move a cursor or reorder a line.

use agent_core::text::{Limit, excerpt};

fn is_unsafe(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows each such character as an escape, so that a reader can see it.
pub(crate) fn with_escapes(line: &str) -> String {
    let mut shown = String::with_capacity(line.len());
    for character in line.chars() {
        if is_unsafe(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// Lines of at most so many bytes together, with a space for each such character.
pub(crate) fn paragraphs(text: &str, max_bytes: usize) -> String {
    let lines: Vec<_> = text.trim().lines().map(|line| line.replace(is_unsafe, " ")).collect();
    excerpt(&lines.join("\n"), Limit::bytes(max_bytes), "")
}

/// The same as one line.
pub(crate) fn line(text: &str, max_bytes: usize) -> String {
    paragraphs(text, max_bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
