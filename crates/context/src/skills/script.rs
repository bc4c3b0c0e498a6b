//! An inline command with its arguments.

use super::template::{Placeholder, Substitutions};

/// The cap on a command with its arguments, which is below the kernel's limit for one variable.
const MAX_SCRIPT_BYTES: usize = 100_000;

/// An inline command in two forms. Values travel in variables, so a quoting mistake can split one but never run it.
#[derive(Default)]
pub(super) struct InlineCommand {
    /// What runs: the author's text, with a variable in each placeholder's place.
    pub(super) code: String,
    pub(super) variables: Vec<(String, String)>,
    /// What is judged: the same with each value written out, since an argument such as `--force` matters to a rule.
    pub(super) expanded: String,
    pub(super) took_argument: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Single,
    Double,
}

struct HereDocument<'a> {
    delimiter: &'a str,
    /// Whether the delimiter is quoted, so that the shell expands nothing.
    is_literal: bool,
}

impl<'a> HereDocument<'a> {
    /// Reads the text after `<<`. There is no delimiter in `$((1 << 2))`.
    fn opened_by(text: &'a str) -> Option<Self> {
        let word = text.trim_start_matches(['-', ' ']);
        let name = word.trim_start_matches(['\'', '"', '\\']);
        let delimiter = name.split(|c: char| c.is_whitespace() || "'\";|&<>)".contains(c)).next()?;
        let is_name = delimiter.starts_with(|c: char| c.is_alphabetic() || c == '_');
        is_name.then_some(Self { delimiter, is_literal: name.len() < word.len() })
    }
}

impl InlineCommand {
    pub(super) fn new(command: &str, values: &Substitutions) -> Result<Self, String> {
        let (mut script, mut open, mut rest) = (Self::default(), Vec::new(), command);
        let mut documents = Vec::new();
        while let Some(character) = rest.chars().next() {
            let quoting = open.last().copied().unwrap_or(Quoting::Bare);
            match values.placeholder(rest) {
                // As in `awk '{print $1}'`.
                Some((Placeholder::Number(_), _)) if quoting == Quoting::Single => {}
                Some((placeholder, after)) => {
                    script.insert(&placeholder, values, quoting)?;
                    rest = after;
                    continue;
                }
                None => {}
            }
            let mut length = character.len_utf8();
            match (quoting, character) {
                (Quoting::Single, '\'') | (Quoting::Double, '"') | (Quoting::Bare, ')') => _ = open.pop(),
                (Quoting::Single, _) => {}
                (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
                (Quoting::Bare, '#') if script.code.chars().next_back().is_none_or(char::is_whitespace) => {
                    length = rest.find('\n').unwrap_or(rest.len());
                }
                (Quoting::Bare, '<') => {
                    length = rest.len() - rest.trim_start_matches('<').len();
                    documents.extend(HereDocument::opened_by(&rest[length..]).filter(|_| length == 2));
                }
                (Quoting::Bare, '\'') => open.push(Quoting::Single),
                (Quoting::Bare, '"') => open.push(Quoting::Double),
                (Quoting::Bare, '(') => open.push(Quoting::Bare),
                (Quoting::Double, '(') if script.code.ends_with('$') => open.push(Quoting::Bare),
                _ => {}
            }
            script.push(&rest[..length]);
            rest = &rest[length..];
            if (quoting, character) == (Quoting::Bare, '\n') {
                rest = documents
                    .drain(..)
                    .try_fold(rest, |rest, document| script.here_document(&document, rest, values))?;
            }
        }
        Ok(script)
    }

    /// Adds the here-document with which `text` begins, and returns the text after it.
    fn here_document<'t>(
        &mut self,
        document: &HereDocument<'_>,
        text: &'t str,
        values: &Substitutions,
    ) -> Result<&'t str, String> {
        let lines = text.split_inclusive('\n').take_while(|line| line.trim() != document.delimiter);
        let (mut body, after) = text.split_at(lines.map(str::len).sum());
        while let Some(character) = body.chars().next() {
            match values.placeholder(body) {
                Some((Placeholder::Number(_), _)) if document.is_literal => {}
                Some(_) if document.is_literal => {
                    return Err("a quoted here-document cannot hold a placeholder; unquote its delimiter".to_owned());
                }
                Some((placeholder, rest)) => {
                    // The value is only data here. Written out, a line of it could pass for the delimiter.
                    let (judged, from) = (self.expanded.len(), self.code.len());
                    self.insert(&placeholder, values, Quoting::Double)?;
                    self.expanded.replace_range(judged.., &self.code[from..]);
                    body = rest;
                    continue;
                }
                None => {}
            }
            let length = body.chars().take(1 + usize::from(character == '\\')).map(char::len_utf8).sum();
            self.push(&body[..length]);
            body = &body[length..];
        }
        Ok(after)
    }

    fn insert(&mut self, placeholder: &Placeholder, values: &Substitutions, quoting: Quoting) -> Result<(), String> {
        self.took_argument |= !matches!(placeholder, Placeholder::Variable(_));
        let words = match placeholder {
            Placeholder::All if quoting == Quoting::Bare => &values.words[..],
            Placeholder::All => std::slice::from_ref(&values.all),
            Placeholder::Number(at) | Placeholder::Argument(at) => values.words.get(*at..=*at).unwrap_or_default(),
            Placeholder::Variable(value) => std::slice::from_ref(value),
        };
        for (at, word) in words.iter().enumerate() {
            self.push(if at == 0 { "" } else { " " });
            let name = format!("SKILL_VALUE_{}", self.variables.len());
            // A plain word is left unquoted, so that a rule which spells it out matches.
            let is_plain =
                !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,+@".contains(c));
            let (reference, quote) = match quoting {
                Quoting::Bare => (format!("\"${{{name}}}\""), ""),
                Quoting::Single => (format!("'\"${{{name}}}\"'"), "'"),
                Quoting::Double => (format!("${{{name}}}"), "\""),
            };
            self.code += &reference;
            self.expanded +=
                &if is_plain { (*word).to_owned() } else { format!("{quote}'{}'{quote}", word.replace('\'', r"'\''")) };
            self.variables.push((name, (*word).to_owned()));
            if self.code.len().max(self.expanded.len()) > MAX_SCRIPT_BYTES {
                return Err(format!("with these arguments an inline command is longer than {MAX_SCRIPT_BYTES} bytes"));
            }
        }
        Ok(())
    }

    fn push(&mut self, text: &str) {
        self.code.push_str(text);
        self.expanded.push_str(text);
    }
}
