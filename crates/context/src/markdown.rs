//! The Markdown that matters in instruction files and prompts: HTML comments, and `@path` references outside code.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// The text with its fenced blocks and code spans blanked out. Every other byte keeps its offset.
fn without_code(text: &str) -> String {
    // CommonMark sees no code inside an HTML block, but prompts often wrap Markdown in tags such as `<example>`.
    // So the parser is shown no `<`, except where a closed comment opens.
    let (closed, rest) = text.split_at(text.rfind("-->").unwrap_or(0));
    let markdown = closed.split("<!--").map(|part| part.replace('<', "%")).collect::<Vec<_>>().join("<!--");
    let mut prose = text.as_bytes().to_vec();
    for (event, range) in Parser::new(&(markdown + &rest.replace('<', "%"))).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))) {
            prose[range].fill(b' ');
        }
    }
    String::from_utf8(prose).expect("the parser's ranges hold whole characters")
}

/// The text without the HTML comments that begin a line outside code. One that is never closed stays.
pub(crate) fn without_comments(text: &str) -> String {
    let Some(last_close) = text.rfind("-->") else { return text.to_owned() };
    let (mut kept, prose, mut rest) = (String::with_capacity(text.len()), without_code(text), text);
    while let Some(line) = rest.split_inclusive('\n').next() {
        let start = text.len() - rest.trim_start_matches([' ', '\t']).len();
        if start < last_close
            && prose[start..].starts_with("<!--")
            && let Some((_, after)) = rest.split_once("-->")
        {
            let after = after.trim_start_matches([' ', '\t']);
            rest = after.strip_prefix('\n').unwrap_or(after);
        } else {
            kept.push_str(line);
            rest = &rest[line.len()..];
        }
    }
    kept
}

/// The paths written as `@path`, `@with\ space` or `@"with space"` outside code, in order.
pub(crate) fn references(text: &str) -> Vec<String> {
    let (mut found, prose) = (Vec::new(), if text.contains('@') { without_code(text) } else { String::new() });
    for line in prose.lines().filter(|line| line.contains('@')) {
        let (mut characters, mut previous) = (line.chars().peekable(), ' ');
        while let Some(character) = characters.next() {
            if character == '@' && (previous.is_whitespace() || "([*".contains(previous)) {
                let quoted = characters.next_if_eq(&'"').is_some();
                let mut path = String::new();
                while let Some(next) =
                    characters.next_if(|next| if quoted { *next != '"' } else { !next.is_whitespace() })
                {
                    path.push(characters.next_if(|after| next == '\\' && *after == ' ').unwrap_or(next));
                }
                found.extend(Some(path).filter(|path| !path.is_empty()));
            }
            previous = character;
        }
    }
    found
}

/// What a reference names, if anything: as written, or else less a `#fragment` and the sentence's punctuation. Blocks.
pub(crate) fn locate(reference: &str, base: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let bare = reference.split('#').next()?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', ']', '*', '"', '\'']);
    let mut candidates = [reference, bare].into_iter().filter(|path| !path.is_empty()).filter_map(|path| {
        match path.strip_prefix("~/") {
            Some(rest) => home.map(|home| home.join(rest)),
            None => Some(base.join(path)),
        }
    });
    candidates.find(|path| path.exists())
}

/// The text on one line, cut to so many characters.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
