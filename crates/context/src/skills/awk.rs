//! Finds the `awk` and `perl` programs in a skill's text, where `$1` is a field and not an argument.

use std::ops::Range;

/// The ranges of the fenced blocks in those languages, and of the single-quoted arguments of those commands.
pub(super) fn programs(text: &str) -> Vec<Range<usize>> {
    let mut programs = Vec::new();
    for name in ["awk", "perl"] {
        let mut scanned = 0;
        for (at, _) in text.match_indices(name) {
            let start = at + name.len();
            if at < scanned || !text[start..].starts_with(char::is_whitespace) {
                continue;
            }
            if text[..at].ends_with("```") {
                scanned = text[start..].find("```").map_or(text.len(), |end| start + end);
                programs.push(start..scanned);
            } else {
                scanned = quoted_arguments(text, start, &mut programs);
            }
        }
    }
    programs
}

/// Adds the single-quoted arguments of the command that goes on at `start`, and returns where it ends.
fn quoted_arguments(text: &str, start: usize, programs: &mut Vec<Range<usize>>) -> usize {
    let (mut opened, mut previous) = (None, b' ');
    for (at, byte) in (start..).zip(text[start..].bytes()) {
        match (opened, byte) {
            (_, b'`') => return at,
            (Some(from), b'\'') => {
                programs.push(from..at);
                opened = None;
            }
            // After a lower-case letter it is an apostrophe.
            (None, b'\'') if !previous.is_ascii_lowercase() => opened = Some(at),
            (None, b'\n' | b'|' | b';') if !b"\\\"F".contains(&previous) => return at,
            _ => {}
        }
        previous = byte;
    }
    text.len()
}
