//! The little of Markdown that matters here: fences, code spans, block comments and `@path` references.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

/// Follows fenced code through the lines of a text.
#[derive(Default)]
struct Fences {
    open: Option<(char, usize)>,
}

impl Fences {
    /// Whether the next line is code, or a fence itself.
    fn is_code(&mut self, line: &str) -> bool {
        let line = line.trim();
        let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'));
        let rest = mark.map_or(line, |mark| line.trim_start_matches(mark));
        let length = line.len() - rest.len();
        match (self.open, mark) {
            (Some((open, least)), Some(mark)) if mark == open && length >= least && rest.is_empty() => self.open = None,
            (Some(_), _) => {}
            (None, Some(mark)) if length >= 3 && !rest.contains('`') => self.open = Some((mark, length)),
            (None, _) => return false,
        }
        true
    }
}

/// The text less the HTML comments that begin a line. One that is never closed stays.
pub(crate) fn without_comments(text: &str) -> String {
    let last_close = text.rfind("-->");
    let (mut kept, mut fences, mut rest) = (String::with_capacity(text.len()), Fences::default(), text);
    while !rest.is_empty() {
        let start = rest.trim_start_matches([' ', '\t']);
        let closes = last_close.is_some_and(|at| at > text.len() - start.len());
        if fences.open.is_none()
            && start.starts_with("<!--")
            && closes
            && let Some((_, after)) = start.split_once("-->")
        {
            let after = after.trim_start_matches([' ', '\t']);
            rest = after.strip_prefix('\n').unwrap_or(after);
            continue;
        }
        let (line, after) = rest.split_at(rest.find('\n').map_or(rest.len(), |at| at + 1));
        fences.is_code(line);
        kept.push_str(line);
        rest = after;
    }
    kept
}

/// The paths written as `@path`, `@with\ space` or `@"with space"` outside code, in order.
pub(crate) fn references(text: &str) -> Vec<String> {
    let (mut found, mut fences) = (Vec::new(), Fences::default());
    for line in text.lines().filter(|line| !fences.is_code(line) && line.contains('@')) {
        let line = without_code_spans(line);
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

fn without_code_spans(line: &str) -> String {
    let mut runs: Vec<std::ops::Range<usize>> = Vec::new();
    for (at, _) in line.match_indices('`') {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    let mut next_of_length = HashMap::new();
    let mut closers: Vec<_> =
        runs.iter().enumerate().rev().map(|(at, run)| next_of_length.insert(run.len(), at)).collect();
    closers.reverse();
    let (mut prose, mut from) = (String::new(), 0);
    for (run, closer) in runs.iter().zip(closers) {
        if let Some(closer) = closer.filter(|_| run.start >= from) {
            prose.push_str(&line[from..run.start]);
            prose.push(' ');
            from = runs[closer].end;
        }
    }
    prose + &line[from..]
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
