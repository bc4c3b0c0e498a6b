//! A message as one line of output.

use std::{borrow::Cow, time::Duration};

use serde_json::Value;

use crate::defuse_json;

/// The longest line that the Python SDK reads by default, less room for the fields that every message gets.
pub(crate) const MAX_LINE: usize = (1 << 20) - 4096;

/// Compact JSON that holds no line break, by Unicode's wider definition too: some readers split at those.
/// It holds no command to a CI runner either.
pub(crate) fn to_line(message: &Value) -> String {
    let breaks = [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")];
    let mut json = message.to_string();
    if let Cow::Owned(defused) = defuse_json(&json) {
        json = defused;
    }
    breaks.into_iter().fold(
        json,
        |line, (character, escape)| {
            if line.contains(character) { line.replace(character, escape) } else { line }
        },
    )
}

/// The head and tail of `text`, `max_bytes` in all, around a note of what is missing.
pub(crate) fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{}\n[{} bytes left out of this output]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Cuts the longest texts in `value` until it takes no more than `max_bytes` as JSON.
#[cfg(feature = "host")]
pub(crate) fn shrink(value: &mut Value, max_bytes: usize) {
    fn cut(value: &mut Value, longest: usize) {
        match value {
            Value::String(text) if text.len() > longest => *text = shortened(text, longest),
            Value::Array(items) => {
                items.truncate(longest);
                items.iter_mut().for_each(|item| cut(item, longest));
            }
            Value::Object(fields) => fields.values_mut().for_each(|field| cut(field, longest)),
            _ => {}
        }
    }
    let mut longest = max_bytes;
    while to_line(value).len() > max_bytes {
        longest /= 2;
        if longest < 64 {
            return *value = "[Too large for this output.]".into();
        }
        cut(value, longest);
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
