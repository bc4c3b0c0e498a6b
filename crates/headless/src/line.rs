//! A message as one line of output.

use std::{borrow::Cow, time::Duration};

use agent_core::text::{Limit, excerpt};
use serde::Serialize;

use crate::defuse_json;

/// The longest line that the Python SDK reads by default, less room for the fields that every message gets.
pub(crate) const MAX_LINE: usize = (1 << 20) - 4096;

/// Compact JSON without a command to a CI runner, and without Unicode's other line breaks, at which some readers split.
pub(crate) fn to_line(message: &impl Serialize) -> String {
    let breaks = [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")];
    let mut json = serde_json::to_string(message).expect("the protocol has only string keys");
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

/// The head and tail of `text`, if it is longer than `max_bytes`.
pub(crate) fn cut(text: &str, max_bytes: usize) -> String {
    excerpt(text, Limit::bytes(max_bytes), "")
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
