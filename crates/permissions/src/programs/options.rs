//! Splits arguments as `getopt_long` does.

use super::listed;
use crate::shell::Word;

/// An option with its dashes, such as `-f` or `--file`.
pub(super) struct Flag {
    pub(super) name: String,
    pub(super) value: Option<Word>,
}

impl Flag {
    /// Whether the option is in the list, or abbreviates a long option that is.
    pub(super) fn may_be(&self, list: &str) -> bool {
        let is_long = self.name.starts_with("--");
        list.split_ascii_whitespace().any(|name| name == self.name || (is_long && name.starts_with(&self.name)))
    }
}

#[derive(Default)]
pub(super) struct Options<'a> {
    pub(super) flags: Vec<Flag>,
    pub(super) operands: Vec<&'a Word>,
    /// Whether an abbreviation or an expansion leaves it open which words are options and their values.
    pub(super) is_unclear: bool,
}

impl<'a> Options<'a> {
    /// Reads options wherever they stand. `valued` lists those that take a value.
    pub(super) fn anywhere(mut arguments: &'a [Word], valued: &str) -> Self {
        let mut options = Self::default();
        loop {
            let (rest, has_ended) = options.read(arguments, valued);
            match rest.split_first() {
                Some((operand, rest)) if !has_ended => {
                    options.operands.push(operand);
                    arguments = rest;
                }
                _ => {
                    options.operands.extend(rest);
                    return options;
                }
            }
        }
    }

    /// Reads the options before the first operand, and gives the words from there on.
    pub(super) fn leading(arguments: &'a [Word], valued: &str) -> (Self, &'a [Word]) {
        let mut options = Self::default();
        let (rest, _) = options.read(arguments, valued);
        (options, rest)
    }

    fn read(&mut self, mut arguments: &'a [Word], valued: &str) -> (&'a [Word], bool) {
        while let Some((word, rest)) = arguments.split_first() {
            if word.text == "--" {
                return (rest, true);
            }
            if !word.text.starts_with('-') || word.text == "-" {
                break;
            }
            arguments = rest;
            if self.flag(word, valued)
                && let (Some((value, rest)), Some(flag)) = (rest.split_first(), self.flags.last_mut())
            {
                self.is_unclear |= !value.is_plain();
                flag.value = Some(value.clone());
                arguments = rest;
            }
        }
        (arguments, false)
    }

    /// Parses one word of options. Returns whether the next word is the last option's value.
    fn flag(&mut self, word: &Word, valued: &str) -> bool {
        let part = |text| Some(Word::new(text, word.kind));
        if word.text.starts_with("--") {
            let (name, value) = word.text.split_once('=').map_or((&*word.text, None), |(name, v)| (name, part(v)));
            let flag = Flag { name: name.to_owned(), value };
            let takes_next = flag.value.is_none() && listed(valued, name);
            self.is_unclear |= flag.value.is_none() && (!word.is_plain() || (!takes_next && flag.may_be(valued)));
            self.flags.push(flag);
            return takes_next;
        }
        self.is_unclear |= !word.is_plain();
        for (at, ch) in word.text.char_indices().skip(1) {
            let name = format!("-{ch}");
            if listed(valued, &name) {
                let attached = &word.text[at + ch.len_utf8()..];
                self.flags.push(Flag { name, value: part(attached).filter(|_| !attached.is_empty()) });
                return attached.is_empty();
            }
            self.flags.push(Flag { name, value: None });
        }
        false
    }

    pub(super) fn may_have(&self, list: &str) -> bool {
        self.flags.iter().any(|flag| flag.may_be(list))
    }

    pub(super) fn has(&self, list: &str) -> bool {
        self.flags.iter().any(|flag| listed(list, &flag.name))
    }

    pub(super) fn has_only(&self, list: &str) -> bool {
        !self.is_unclear && self.flags.iter().all(|flag| listed(list, &flag.name))
    }

    pub(super) fn values(&self, list: &str) -> impl Iterator<Item = &Word> {
        self.flags.iter().filter(move |flag| flag.may_be(list)).filter_map(|flag| flag.value.as_ref())
    }
}
