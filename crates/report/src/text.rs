//! Texts and numbers as people read them.

use std::time::Duration;

use agent_core::{Money, text::Limit};

/// The head and tail of a text in about `limit` bytes, sanitized.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    sanitize(&agent_core::text::excerpt(text.trim_end(), Limit::bytes(limit), ""))
}

/// The start of a text, on one line.
pub(crate) fn line(text: &str, limit: usize) -> String {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(limit)];
    let words = start.split_whitespace().collect::<Vec<_>>().join(" ");
    sanitize(&words) + if start.len() < text.len() { "…" } else { "" }
}

/// Replaces the characters that control a terminal or reorder what is shown.
pub(crate) fn sanitize(text: &str) -> String {
    let hidden = |character: char| {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (character.is_control() && !matches!(character, '\n' | '\t'))
    };
    text.replace("\r\n", "\n").replace(hidden, "\u{fffd}")
}

pub(crate) fn with_commas(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

pub(crate) fn pluralize(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", with_commas(count as u64), if count == 1 { one } else { many })
}

pub(crate) fn tokens(count: u64) -> String {
    let scaled = |unit: f64, suffix| format!("{:.1}", count as f64 / unit).trim_end_matches(".0").to_owned() + suffix;
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => scaled(1e3, "k"),
        _ => scaled(1e6, "M"),
    }
}

pub(crate) fn cost(cost: Option<Money>) -> String {
    match cost {
        Some(cost) if cost.dollars() >= 1.0 => format!("${:.2}", cost.dollars()),
        Some(cost) => cost.to_string(),
        None => "unknown".to_owned(),
    }
}

pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..60 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}
