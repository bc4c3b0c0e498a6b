use super::ParseError;

const MAX_BRACES: usize = 64;
const MAX_ALTERNATIVES: usize = 256;

/// How much of a word is known before the command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WordKind {
    Plain,
    /// A pattern, which is replaced by the names of the files that match it.
    Glob,
    /// A process substitution, which becomes the name of a pipe.
    Pipe,
    /// An expansion, which may become anything, and any number of words.
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// The word as it was typed.
    pub(crate) raw: String,
    /// The word without its quotes. Expansions stay as they were typed.
    pub(crate) text: String,
    pub(crate) kind: WordKind,
    /// Whether a leading `~` stands for the home folder.
    pub(crate) from_home: bool,
}

impl Word {
    pub(crate) fn new(text: &str, kind: WordKind) -> Self {
        Self { raw: text.to_owned(), text: text.to_owned(), kind, from_home: false }
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.kind == WordKind::Plain
    }

    /// Whether the shell could expand the word into an option that cannot be seen here.
    pub(crate) fn may_hide_option(&self) -> bool {
        self.kind == WordKind::Unknown || (self.kind == WordKind::Glob && self.text.starts_with(['*', '?', '[', '-']))
    }

    /// The word's last path component.
    pub(crate) fn file_name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The variable that the word sets, if it has the form of an assignment.
    pub(crate) fn assigned_name(&self) -> Option<&str> {
        let (name, _) = self.raw.split_once('=')?;
        Some(name.strip_suffix('+').unwrap_or(name)).filter(|name| is_name(name))
    }

    /// The word without needless quotes. They stay where one word would otherwise look like two.
    pub(crate) fn canonical(&self) -> &str {
        let is_simple = self.is_plain() && !self.text.is_empty() && !self.text.contains(char::is_whitespace);
        if is_simple { &self.text } else { &self.raw }
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Where a character of a word came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    Bare,
    Quoted,
    Expansion,
    Pipe,
}

/// A word before brace expansion.
#[derive(Clone, Debug, Default)]
pub(super) struct WordChars(Vec<(char, Quoting)>);

impl WordChars {
    pub(super) fn push(&mut self, text: &str, quoting: Quoting) {
        self.0.extend(text.chars().map(|ch| (ch, quoting)));
    }

    fn position(&self, wanted: char) -> Option<usize> {
        self.0.iter().position(|ch| *ch == (wanted, Quoting::Bare))
    }

    pub(super) fn to_word(&self, raw: &str) -> Word {
        let text: String = self.0.iter().map(|(ch, _)| ch).collect();
        let has = |quoting| self.0.iter().any(|ch| ch.1 == quoting);
        let encloses = |open, close| self.position(open).is_some_and(|at| self.0[at..].iter().any(|l| l.0 == close));
        let has_tilde = self.position('~') == Some(0);
        let from_home = has_tilde && (raw == "~" || raw.starts_with("~/"));
        let has_braces =
            encloses('{', '}') && (text.contains("..") || self.position(',').is_some()) && !is_revision_range(raw);
        let kind = if !text.is_empty() && self.0.iter().all(|ch| ch.1 == Quoting::Pipe) {
            WordKind::Pipe
        } else if has(Quoting::Expansion) || has(Quoting::Pipe) || has_tilde != from_home || has_braces {
            WordKind::Unknown
        } else if self.position('*').or(self.position('?')).is_some() || encloses('[', ']') {
            WordKind::Glob
        } else {
            WordKind::Plain
        };
        Word { raw: raw.to_owned(), text, kind, from_home }
    }

    /// The words that brace expansion gives. Sequences and nested braces are left unknown.
    pub(super) fn into_words(self, raw: &str) -> Result<Vec<Word>, ParseError> {
        let braces = self.0.iter().filter(|ch| **ch == ('{', Quoting::Bare)).count();
        if braces > MAX_BRACES || raw.contains(['\'', '"', '\\', '$', '`']) || self.alternatives().is_none() {
            return Ok(vec![self.to_word(raw)]);
        }
        let (mut words, mut pending) = (Vec::new(), vec![self]);
        while let Some(chars) = pending.pop() {
            match chars.alternatives() {
                Some(alternatives) => pending.extend(alternatives.into_iter().rev()),
                None if chars.0.is_empty() => {}
                None => words.push(chars.to_word(&chars.0.iter().map(|ch| ch.0).collect::<String>())),
            }
            if words.len() + pending.len() > MAX_ALTERNATIVES {
                return Err("its braces expand to more than 256 words");
            }
        }
        Ok(words)
    }

    fn alternatives(&self) -> Option<Vec<Self>> {
        let (open, close) = (self.position('{')?, self.position('}')?);
        let inside = self.0.get(open + 1..close)?;
        let comma = (',', Quoting::Bare);
        let count = inside.iter().filter(|ch| **ch == comma).count();
        // With every alternative empty, the number of words would not bound the work.
        if count == 0 || count == inside.len() || count > MAX_ALTERNATIVES || inside.contains(&('{', Quoting::Bare)) {
            return None;
        }
        let join = |middle| Self([&self.0[..open], middle, &self.0[close + 1..]].concat());
        Some(inside.split(|ch| *ch == comma).map(join).collect())
    }
}

/// Whether a word's dots lie outside its only braces, as in git's `@{u}..HEAD`, where bash expands nothing.
fn is_revision_range(raw: &str) -> bool {
    let inside = raw.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    inside.is_some_and(|(inside, _)| inside.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
