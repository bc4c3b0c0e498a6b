//! Takes out of a command's output what costs tokens and says nothing. Ordinary output stays byte for byte.

use std::borrow::Cow;

const ESCAPE: char = '\x1b';
/// Source files, which are often printed, hold shorter runs that must be seen as they are.
const LONG_RUN: usize = 5;
const LARGE_JSON_BYTES: usize = 4_000;

pub(crate) fn tidy(output: &str) -> String {
    let text = without_terminal_codes(output);
    if is_large_json(&text) {
        // No JSON string spans lines, so what opens a line is always indentation.
        return text.split_inclusive('\n').map(|line| line.trim_start_matches([' ', '\t'])).collect();
    }
    without_runs(&text)
}

fn is_large_json(text: &str) -> bool {
    text.len() >= LARGE_JSON_BYTES && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

fn without_terminal_codes(text: &str) -> Cow<'_, str> {
    let Some((plain, coded)) = text.split_once(ESCAPE) else { return text.into() };
    std::iter::once(plain).chain(coded.split(ESCAPE).map(after_code)).collect::<String>().into()
}

/// What is left of the text between two escape characters once the first one's code is gone.
fn after_code(piece: &str) -> &str {
    let (body, last) = match piece.as_bytes().first() {
        Some(b'[') => (piece[1..].trim_start_matches(|c| matches!(c, ' '..='?')), '@'..='~'),
        // A title or a link ends at a bell or the next escape. One that never ends must not swallow the next lines.
        Some(b']') => return piece.find(['\x07', '\n']).map_or("", |end| piece[end..].trim_start_matches('\x07')),
        _ => (piece.trim_start_matches(|c| matches!(c, ' '..='/')), '0'..='~'),
    };
    body.strip_prefix(|c| last.contains(&c)).unwrap_or(body)
}

fn without_runs(text: &str) -> String {
    let is_blank = |line: &str| line.trim().is_empty();
    let mut tidied = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(line) = rest.split_inclusive('\n').next() {
        let alike = rest.split_inclusive('\n').take_while(|next| *next == line || (is_blank(next) && is_blank(line)));
        let (count, bytes) = alike.fold((0, 0), |(count, bytes), next| (count + 1, bytes + next.len()));
        let run;
        (run, rest) = rest.split_at(bytes);
        if count < LONG_RUN {
            tidied.push_str(run);
        } else if is_blank(line) {
            tidied.push_str(line);
        } else {
            let folded = format!("{line}[that line {} more times]\n", count - 1);
            tidied.push_str(if folded.len() < run.len() { &folded } else { run });
        }
    }
    tidied
}
