//! Ways to make text shorter.

use std::path::Path;

/// What a result costs beside its text.
pub(crate) const FRAMING_TOKENS: u64 = 12;

/// The sentence that says where the whole of a text is.
pub(crate) fn location_note(path: Option<&Path>) -> String {
    match path {
        Some(path) => format!("The whole is in {}: search it, or read it in parts.", path.display()),
        None => "They were not saved.".to_owned(),
    }
}

/// The start of a text on one line, in about so many bytes.
pub(crate) fn one_line(text: &str, max_bytes: usize) -> String {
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
