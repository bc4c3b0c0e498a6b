//! Helpers for text: cutting it to a limit, and parsing names, durations and dollars.

use std::time::Duration;

use serde::de::{DeserializeOwned, value::StrDeserializer};

use crate::Money;

const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
/// How far a cut moves to fall between lines.
const LINE_SLACK: usize = 200;
/// The most bytes that an excerpt's marker takes, without the caller's note.
const GAP_WORDS: usize = 70;

/// A limit on the length of a text.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The most bytes.
    pub bytes: usize,
    /// The most characters.
    pub chars: usize,
}

impl Limit {
    /// A limit on bytes alone.
    pub fn bytes(bytes: usize) -> Self {
        Self { bytes, chars: usize::MAX }
    }

    /// Whether the text is within the limit.
    pub fn admits(self, text: &str) -> bool {
        text.len() <= self.bytes && (text.len() <= self.chars || text.chars().count() <= self.chars)
    }
}

/// The text itself if it fits. Otherwise its head and tail, around a line that says how much is missing and ends with
/// `note`, which may say where the whole text is.
pub fn excerpt(text: &str, limit: Limit, note: &str) -> String {
    if limit.admits(text) {
        return text.to_owned();
    }
    let half = |limit: usize| limit.saturating_sub(note.len() + GAP_WORDS) / 2;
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
    let space = if note.is_empty() { "" } else { " " };
    format!("{head}\n[... {missing} characters left out.{space}{note}]\n{tail}")
}

/// Text that names none of an enum's values. Its message lists them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(String);

/// The value of an enum that has this name in JSON, for its `FromStr`.
pub fn from_name<T: DeserializeOwned>(name: &str) -> Result<T, UnknownName> {
    T::deserialize(StrDeserializer::new(name)).map_err(|error: serde::de::value::Error| UnknownName(error.to_string()))
}

/// Parses seconds, or a duration with units, of up to a year. The error says what was expected.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = || Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let with_units = || text.trim().parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let duration =
        seconds().or_else(with_units).filter(|duration| !duration.is_zero() && *duration <= LONGEST_DURATION);
    duration.ok_or("expected seconds, or a duration such as 90s, 10m or 1h30m, of up to a year")
}

/// Parses an amount of dollars above zero. The error says what was expected.
pub fn parse_dollars(text: &str) -> Result<Money, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok().and_then(Money::from_dollars);
    amount.filter(|amount| *amount > Money::ZERO).ok_or("expected dollars above zero, such as 2.50")
}
