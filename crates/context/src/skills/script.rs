//! An inline command with its arguments.

use super::template::{Placeholder, Values};

/// Under what a kernel takes as one variable.
const MAX_SCRIPT_BYTES: usize = 100_000;

/// One command in two forms. Were the quoting misjudged, a value would be split or stay unexpanded, but never run.
#[derive(Default)]
pub(super) struct Script {
    /// What runs: the author's text, with a variable in each placeholder's place.
    pub(super) code: String,
    pub(super) variables: Vec<(String, String)>,
    /// What is judged: the same with each value written out, since an argument such as `--force` matters to a rule.
    pub(super) spelled_out: String,
    pub(super) took_argument: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Single,
    Double,
}

impl Script {
    pub(super) fn new(command: &str, values: &Values) -> Result<Self, String> {
        let (mut script, mut open, mut rest) = (Self::default(), Vec::new(), command);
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
                (Quoting::Bare, '\'') => open.push(Quoting::Single),
                (Quoting::Bare, '"') => open.push(Quoting::Double),
                (Quoting::Bare, '(') => open.push(Quoting::Bare),
                (Quoting::Double, '(') if script.code.ends_with('$') => open.push(Quoting::Bare),
                _ => {}
            }
            script.push(&rest[..length]);
            rest = &rest[length..];
        }
        Ok(script)
    }

    fn insert(&mut self, placeholder: &Placeholder, values: &Values, quoting: Quoting) -> Result<(), String> {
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
            self.spelled_out +=
                &if is_plain { (*word).to_owned() } else { format!("{quote}'{}'{quote}", word.replace('\'', r"'\''")) };
            self.variables.push((name, (*word).to_owned()));
            if self.code.len().max(self.spelled_out.len()) > MAX_SCRIPT_BYTES {
                return Err(format!("with these arguments an inline command is longer than {MAX_SCRIPT_BYTES} bytes"));
            }
        }
        Ok(())
    }

    fn push(&mut self, text: &str) {
        self.code.push_str(text);
        self.spelled_out.push_str(text);
    }
}
