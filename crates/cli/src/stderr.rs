//! All that is written for people passes through here.

use std::io::Write;

/// Text from a model or a tool as one line that can neither drive a terminal nor give a CI runner a command.
/// The caller puts its own words first, since runners obey a line that starts with `::`.
pub(crate) fn inert(text: &str) -> String {
    let reorders_text = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let breaks_line = |character| matches!(character, '\u{2028}' | '\u{2029}');
    let line = text.trim_end().replace(|c: char| c.is_control() || reorders_text(c) || breaks_line(c), " ");
    // GitHub, Azure and TeamCity find `##[`, `##vso[` and `##teamcity[` anywhere in a line.
    line.replace("##", "# #").replace("##", "# #")
}

pub(crate) fn say(text: &str) {
    // A closed stderr must not end the run.
    let _ = std::io::stderr().write_all(format!("agent: {}\n", inert(text)).as_bytes());
}
