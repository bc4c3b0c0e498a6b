use super::Doubt;

const MAX_BRACES: usize = 64;
const MAX_ALTERNATIVES: usize = 256;

/// How much of a word is known before the command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Plain,
    /// It is replaced by the names of the files that match it.
    Glob,
    /// It is the name of a pipe to or from another command.
    Pipe,
    /// It may become anything, and any number of words.
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// As it was typed.
    pub(crate) raw: String,
    /// Without its quotes. Expansions stay as they were typed.
    pub(crate) text: String,
    pub(crate) shape: Shape,
    /// Whether its leading `~` stands for the home folder.
    pub(crate) from_home: bool,
}

impl Word {
    pub(crate) fn new(text: &str, shape: Shape) -> Self {
        Self { raw: text.to_owned(), text: text.to_owned(), shape, from_home: false }
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.shape == Shape::Plain
    }

    /// Whether the shell could turn it into an option that cannot be seen here.
    pub(crate) fn may_hide_option(&self) -> bool {
        self.shape == Shape::Unknown || (self.shape == Shape::Glob && self.text.starts_with(['*', '?', '[', '-']))
    }

    /// Its last path component.
    pub(crate) fn file_name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The variable that it sets, if it has the form of an assignment.
    pub(crate) fn assigned_name(&self) -> Option<&str> {
        let (name, _) = self.raw.split_once('=')?;
        Some(name.strip_suffix('+').unwrap_or(name)).filter(|name| is_name(name))
    }

    /// Without needless quotes, but never so that one word looks like two.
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
pub(super) enum Origin {
    Bare,
    Quoted,
    Expansion,
    Pipe,
}

/// A word before brace expansion.
#[derive(Clone, Debug, Default)]
pub(super) struct Letters(Vec<(char, Origin)>);

impl Letters {
    pub(super) fn push(&mut self, text: &str, origin: Origin) {
        self.0.extend(text.chars().map(|letter| (letter, origin)));
    }

    fn position(&self, wanted: char) -> Option<usize> {
        self.0.iter().position(|letter| *letter == (wanted, Origin::Bare))
    }

    pub(super) fn to_word(&self, raw: &str) -> Word {
        let text: String = self.0.iter().map(|(letter, _)| letter).collect();
        let has = |origin| self.0.iter().any(|letter| letter.1 == origin);
        let encloses = |open, close| self.position(open).is_some_and(|at| self.0[at..].iter().any(|l| l.0 == close));
        let has_tilde = self.position('~') == Some(0);
        let from_home = has_tilde && (raw == "~" || raw.starts_with("~/"));
        let has_braces =
            encloses('{', '}') && (text.contains("..") || self.position(',').is_some()) && !is_revision_range(raw);
        let shape = if !text.is_empty() && self.0.iter().all(|letter| letter.1 == Origin::Pipe) {
            Shape::Pipe
        } else if has(Origin::Expansion) || has(Origin::Pipe) || has_tilde != from_home || has_braces {
            Shape::Unknown
        } else if self.position('*').or(self.position('?')).is_some() || encloses('[', ']') {
            Shape::Glob
        } else {
            Shape::Plain
        };
        Word { raw: raw.to_owned(), text, shape, from_home }
    }

    /// The words that brace expansion makes of it. Sequences and nested braces are left unknown.
    pub(super) fn into_words(self, raw: &str) -> Result<Vec<Word>, Doubt> {
        let braces = self.0.iter().filter(|letter| **letter == ('{', Origin::Bare)).count();
        if braces > MAX_BRACES || raw.contains(['\'', '"', '\\', '$', '`']) || self.alternatives().is_none() {
            return Ok(vec![self.to_word(raw)]);
        }
        let (mut words, mut pending) = (Vec::new(), vec![self]);
        while let Some(letters) = pending.pop() {
            match letters.alternatives() {
                Some(alternatives) => pending.extend(alternatives.into_iter().rev()),
                None if letters.0.is_empty() => {}
                None => words.push(letters.to_word(&letters.0.iter().map(|letter| letter.0).collect::<String>())),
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
        let comma = (',', Origin::Bare);
        let count = inside.iter().filter(|letter| **letter == comma).count();
        // With every alternative empty, the number of words would not bound the work.
        if count == 0 || count == inside.len() || count > MAX_ALTERNATIVES || inside.contains(&('{', Origin::Bare)) {
            return None;
        }
        let join = |middle| Self([&self.0[..open], middle, &self.0[close + 1..]].concat());
        Some(inside.split(|letter| *letter == comma).map(join).collect())
    }
}

/// Whether its dots lie outside its only braces, as in git's `@{u}..HEAD`, where bash expands nothing.
fn is_revision_range(raw: &str) -> bool {
    let inside = raw.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    inside.is_some_and(|(inside, _)| inside.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
