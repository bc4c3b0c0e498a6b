//! Ways to make text shorter.

use std::path::Path;

/// What a result costs beside its text.
pub(crate) const FRAMING_TOKENS: u64 = 12;
/// How far a cut moves to fall between lines.
const LINE_SLACK: usize = 200;
/// The most that the words around an excerpt's whereabouts take.
const GAP_WORDS: usize = 70;

/// The most that a text may hold.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) bytes: usize,
    pub(crate) chars: usize,
}

impl Limit {
    pub(crate) fn bytes(bytes: usize) -> Self {
        Self { bytes, chars: usize::MAX }
    }

    pub(crate) fn admits(self, text: &str) -> bool {
        text.len() <= self.bytes && (text.len() <= self.chars || text.chars().count() <= self.chars)
    }
}

/// The head and tail of a text that is over the limit, and between them how much is missing and where it is.
pub(crate) fn excerpt(text: &str, limit: Limit, whereabouts: &str) -> String {
    let half = |limit: usize| limit.saturating_sub(whereabouts.len() + GAP_WORDS) / 2;
    let (bytes, chars) = (half(limit.bytes), half(limit.chars));

    let head = &text[..text.floor_char_boundary(bytes)];
    let head = head.char_indices().nth(chars).map_or(head, |(end, _)| &head[..end]);
    let head = head.rfind('\n').filter(|end| head.len() - end < LINE_SLACK).map_or(head, |end| &head[..end]);

    let rest = &text[head.len()..];
    let tail = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(bytes))..];
    let tail = tail.char_indices().nth_back(chars).map_or(tail, |(at, last_out)| &tail[at + last_out.len_utf8()..]);
    let next_line = tail.find('\n').filter(|&end| end < LINE_SLACK && end + 1 < tail.len());
    let tail = next_line.map_or(tail, |end| &tail[end + 1..]);

    let missing = rest[..rest.len() - tail.len()].chars().count();
    format!("{head}\n[... {missing} characters left out. {whereabouts}]\n{tail}")
}

/// The sentence that says where the whole of a text is.
pub(crate) fn whereabouts(path: Option<&Path>) -> String {
    match path {
        Some(path) => format!("The whole is in {}: search it, or read it in parts.", path.display()),
        None => "They were not saved.".to_owned(),
    }
}

/// The start of a text on one line, in about so many bytes.
pub(crate) fn brief(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        let fitting = word.floor_char_boundary(max_bytes.saturating_sub(line.len()));
        line.push_str(&word[..fitting]);
        if fitting < word.len() {
            return line + "…";
        }
    }
    line
}
