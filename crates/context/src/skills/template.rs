//! A skill's placeholders and inline commands. Only the skill's own text is scanned, never what is put into it.

use super::awk;
use crate::library::Skill;

/// The cap on a filled-in skill. It is above the largest prompt, which may be the skill's argument.
const MAX_FILLED_BYTES: usize = 16 * 1024 * 1024;

pub(super) enum Segment<'a> {
    Text(&'a str),
    Command(&'a str),
}

/// Splits a body at its inline commands: fenced blocks whose info string is `!`, and one-line commands between them.
pub(super) fn segments(body: &str) -> Vec<Segment<'_>> {
    let (mut segments, mut from, mut at) = (Vec::new(), 0, 0);
    // The open block: where it starts, the length of its fence, and where its script starts if it holds one.
    let mut open: Option<(usize, usize, Option<usize>)> = None;
    for line in body.split_inclusive('\n') {
        let info = line.trim().trim_start_matches('`');
        let fence = line.trim().len() - info.len();
        match open {
            None if fence >= 3 && !info.contains('`') => {
                open = Some((at, fence, (info.trim() == "!").then_some(at + line.len())));
            }
            Some((start, length, script)) if fence >= length && info.is_empty() => {
                open = None;
                if let Some(script) = script {
                    split_lines(&body[from..start], &mut segments);
                    segments.push(Segment::Command(body[script..at].trim()));
                    from = at + line.trim_end().len();
                }
            }
            _ => {}
        }
        at += line.len();
    }
    split_lines(&body[from..], &mut segments);
    segments
}

/// Splits text at each `` !`command` `` that begins a word and ends on its line.
fn split_lines<'a>(body: &'a str, segments: &mut Vec<Segment<'a>>) {
    let mut from = 0;
    for (at, _) in body.match_indices("!`") {
        let begins_word = body[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
        if at < from || !begins_word {
            continue;
        }
        let rest = &body[at + 2..];
        if let Some(end) = rest.find(['`', '\n']).filter(|end| *end > 0 && rest[*end..].starts_with('`')) {
            segments.extend([Segment::Text(&body[from..at]), Segment::Command(&rest[..end])]);
            from = at + 2 + end + 1;
        }
    }
    segments.push(Segment::Text(&body[from..]));
}

/// What a placeholder stands for.
pub(super) enum Placeholder<'a> {
    /// `$ARGUMENTS`.
    All,
    /// `$0`, which may as well be a price or a field of `awk`.
    Number(usize),
    /// `$ARGUMENTS[0]` or `$name`.
    Argument(usize),
    Variable(&'a str),
}

/// The values of the placeholders in one use of a skill.
pub(super) struct Substitutions<'a> {
    skill: &'a Skill,
    session: Option<String>,
    pub(super) all: &'a str,
    pub(super) words: Vec<&'a str>,
}

impl<'a> Substitutions<'a> {
    pub(super) fn new(skill: &'a Skill, arguments: &'a str, session: Option<String>) -> Self {
        Self { skill, session, all: arguments.trim(), words: words(arguments) }
    }

    /// The placeholder with which this text begins, and the text after it.
    pub(super) fn placeholder<'t>(&self, text: &'t str) -> Option<(Placeholder<'_>, &'t str)> {
        let text = text.strip_prefix('$')?;
        match text.strip_prefix('{') {
            Some(inner) => self.named(inner).and_then(|(found, rest)| Some((found, rest.strip_prefix('}')?))),
            None => self.named(text),
        }
    }

    fn named<'t>(&self, text: &'t str) -> Option<(Placeholder<'_>, &'t str)> {
        let after = |name: &str| {
            text.strip_prefix(name).filter(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
        };
        if let Some(rest) = after("ARGUMENTS") {
            let indexed =
                rest.strip_prefix('[').and_then(number).and_then(|(at, rest)| Some((at, rest.strip_prefix(']')?)));
            return Some(indexed.map_or((Placeholder::All, rest), |(at, rest)| (Placeholder::Argument(at), rest)));
        }
        let session = self.session.iter().map(|id| ("CLAUDE_SESSION_ID", id));
        let variables = self.skill.variables.iter().map(|(name, value)| (*name, value)).chain(session);
        let variables = variables.filter_map(|(name, value)| Some((Placeholder::Variable(value), after(name)?)));
        let arguments = self.skill.argument_names.iter().enumerate();
        let arguments = arguments.filter_map(|(at, name)| Some((Placeholder::Argument(at), after(name)?)));
        let longest = variables.chain(arguments).min_by_key(|(_, rest)| rest.len());
        longest.or_else(|| number(text).map(|(at, rest)| (Placeholder::Number(at), rest)))
    }

    /// Adds the text to `filled` with its placeholders replaced. Tells whether any of them took an argument.
    pub(super) fn fill(&self, mut text: &str, filled: &mut String) -> Result<bool, String> {
        let (mut took_argument, length, programs) = (false, text.len(), awk::programs(text));
        while let Some(at) = text.find('$') {
            let (before, from_sign) = text.split_at(at);
            let is_field = || programs.iter().any(|program| program.contains(&(length - from_sign.len())));
            let found = self.placeholder(from_sign);
            let escaped = before.strip_suffix('\\').filter(|_| found.is_some());
            filled.push_str(escaped.unwrap_or(before));
            let replaced = found.filter(|_| escaped.is_none()).and_then(|(placeholder, rest)| {
                let value = match placeholder {
                    Placeholder::Variable(value) => return Some((value, rest)),
                    Placeholder::All => self.all,
                    Placeholder::Number(at) => self.words.get(at).filter(|_| !is_amount(rest) && !is_field())?,
                    Placeholder::Argument(at) => self.words.get(at).copied().unwrap_or_default(),
                };
                took_argument = true;
                Some((value, rest))
            });
            let (value, rest) = replaced.unwrap_or(("$", &from_sign[1..]));
            filled.push_str(value);
            text = rest;
            if filled.len() > MAX_FILLED_BYTES {
                return Err(format!("with these arguments it is larger than {} MiB", MAX_FILLED_BYTES >> 20));
            }
        }
        filled.push_str(text);
        Ok(took_argument)
    }
}

/// Whether the text after `$` and digits makes them an amount, as in `$0.10`, `$1,000` and `$2M`.
fn is_amount(rest: &str) -> bool {
    matches!(rest.as_bytes(), [b'.' | b',', b'0'..=b'9', ..] | [b'k' | b'K' | b'M' | b'B', ..])
}

fn number(text: &str) -> Option<(usize, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// Splits arguments at white space. Quotes group a word only if they begin it, so "don't" is a word too.
fn words(arguments: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), arguments.trim());
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
