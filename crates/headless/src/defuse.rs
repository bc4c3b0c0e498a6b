//! Keeps text from giving commands to a CI runner that reads it.

use std::{borrow::Cow, fmt::Write};

/// Text in which no CI runner finds a command. A space is put into each: `: :error::`, `# #vso[`, `section_end :1`.
/// A JSON document gets [`defuse_json`] instead, and keeps its value.
pub fn defuse(text: &str) -> Cow<'_, str> {
    let mut offsets: Vec<_> = inline_commands(text).chain(line_commands(text)).collect();
    if offsets.is_empty() || serde_json::from_str::<serde_json::Value>(text).is_ok() {
        return defuse_json(text);
    }
    offsets.sort_unstable();
    replace_at(text, offsets, |output, byte| output.extend([' ', char::from(byte)]))
}

/// JSON of the same value in which no CI runner finds a command: one character of each is written as an escape.
pub fn defuse_json(json: &str) -> Cow<'_, str> {
    let mut offsets: Vec<_> = inline_commands(json).collect();
    offsets.sort_unstable();
    replace_at(json, offsets, |output, byte| _ = write!(output, "\\u{byte:04x}"))
}

/// Replaces the ASCII character at each offset.
fn replace_at(text: &str, offsets: Vec<usize>, replace: impl Fn(&mut String, u8)) -> Cow<'_, str> {
    if offsets.is_empty() {
        return text.into();
    }
    let (mut output, mut copied) = (String::new(), 0);
    for offset in offsets {
        output += &text[copied..offset];
        replace(&mut output, text.as_bytes()[offset]);
        copied = offset + 1;
    }
    (output + &text[copied..]).into()
}

/// Where to break the commands that count anywhere in a line: `##[` (GitHub, Gitea, Azure), `##vso[` (Azure),
/// `##teamcity[`, and the markers of GitLab and Travis.
fn inline_commands(text: &str) -> impl Iterator<Item = usize> {
    let tagged = text.match_indices('#').filter_map(|(at, _)| {
        let mut rest = visible_chars(&text[at + 1..]);
        let (second, _) = rest.next().filter(|(_, character)| *character == '#')?;
        let (_, after_tag) = rest.find(|(_, character)| !character.is_ascii_alphabetic())?;
        (after_tag == '[').then_some(at + 1 + second)
    });
    let markers = ["section_start:", "section_end:", "travis_fold:", "travis_time:"].into_iter().flat_map(|marker| {
        let ends = text.match_indices(marker).map(|(at, marker)| at + marker.len());
        ends.filter(|end| text[*end..].starts_with(|next: char| next.is_ascii_alphanumeric())).map(|end| end - 1)
    });
    tagged.chain(markers)
}

/// Where to break the lines of the form `::name::`, which GitHub, Gitea and Forgejo obey after any indentation.
fn line_commands(text: &str) -> impl Iterator<Item = usize> {
    let lines = text.split_inclusive(['\n', '\r']).scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    });
    lines.filter_map(|(start, line)| {
        let mut characters = visible_chars(line).skip_while(|(_, character)| *character == ' ');
        match (characters.next()?, characters.next()?) {
            ((_, ':'), (second, ':')) if characters.any(|(_, character)| character == ':') => Some(start + second),
            _ => None,
        }
    })
}

/// A line's visible characters with their offsets. Runners written in .NET may skip the others when they compare text.
fn visible_chars(text: &str) -> impl Iterator<Item = (usize, char)> {
    let line = text.char_indices().take_while(|(_, character)| !matches!(character, '\n' | '\r'));
    line.filter(|(_, character)| matches!(character, ' '..='~') || character.is_alphanumeric())
}
