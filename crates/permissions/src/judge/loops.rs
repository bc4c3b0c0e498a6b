//! The values of `for` variables, so that `for f in *.py; do cat "$f"; done` is judged as `cat *.py` is.

use std::collections::HashMap;

use super::{CommandJudge, command::destination};
use crate::{
    programs::{self, NameList, PathAccess, ProgramKind, wrappers},
    shell::{Step, Word, WordKind},
};

/// The most values of one variable that are judged.
const MAX_VALUES: usize = 64;
/// Builtins that can set a variable without an assignment.
const SETTERS: &str = ". builtin command declare eval export getopts let local mapfile printf read readarray readonly \
    source trap typeset wait";

/// The variables that nothing but `for` sets, each with all the words that it may take in the script.
#[derive(Default)]
pub(super) struct LoopVariables(HashMap<String, Vec<Word>>);

impl LoopVariables {
    pub(super) fn of(steps: &[Step]) -> Self {
        let mut values = HashMap::<_, Vec<Word>>::new();
        let mut has_loop = false;
        for command in steps.iter().filter_map(|step| if let Step::Run(command) = step { Some(command) } else { None })
        {
            let words = wrappers::layers(&command.words).pop().unwrap_or_default();
            let is_setter =
                |program: &Word| !program.is_plain() || SETTERS.split_whitespace().any(|name| name == program.text);
            let may_set = words.first().is_some_and(is_setter) && programs::effects(&words).kind != ProgramKind::Reader;
            // After a change of folder, a pattern no longer stands for the names that the variable holds.
            if may_set || (has_loop && destination(&words).is_some()) {
                return Self::default();
            }
            has_loop |= !command.loop_words.is_empty();
            let exported = words.iter().filter(|_| words[0].text == "export");
            for name in command.assignments.iter().chain(exported).filter_map(Word::assigned_name) {
                let unknown = [Word::new("", WordKind::Unknown)];
                // The header's words are the variable, `in`, and then the values.
                values
                    .entry(name.to_owned())
                    .or_default()
                    .extend_from_slice(command.loop_words.get(2..).unwrap_or(&unknown));
            }
        }
        values.retain(|name, words| name != "_" && words.len() <= MAX_VALUES);
        Self(values)
    }

    /// The values of a word that is nothing but one of the variables.
    fn values(&self, word: &Word) -> Option<&[Word]> {
        let raw = word.raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')).unwrap_or(&word.raw);
        let name = raw.strip_prefix("${").and_then(|raw| raw.strip_suffix('}')).or(raw.strip_prefix('$'))?;
        self.0.get(name).map(Vec::as_slice)
    }
}

impl CommandJudge<'_> {
    /// Whether a command that uses one loop variable only reads what it may, whichever value that has.
    pub(super) fn reads_loop_values(&mut self, words: &[Word]) -> bool {
        let Some((variable, values)) = words.iter().find_map(|word| Some((word, self.loops.values(word)?.to_vec())))
        else {
            return false;
        };
        if !are_known(&values) {
            return false;
        }
        let is_quoted = variable.raw.starts_with('"');
        if !is_quoted && !values.iter().all(|value| self.stays_one_word(value)) {
            return false;
        }
        // Before its loop has run the variable is empty, and then without quotes it is no word at all.
        let empty = is_quoted.then(|| Word::new("", WordKind::Plain));
        values.into_iter().map(Some).chain([empty]).all(|value| {
            let fill = |word: &Word| if word.raw == variable.raw { value.clone() } else { Some(word.clone()) };
            let filled: Vec<_> = words.iter().filter_map(fill).collect();
            self.guard_words(&filled, None, 0);
            let effects = programs::effects(&filled);
            effects.kind == ProgramKind::Reader && self.check_paths(&effects).is_none()
        })
    }

    /// Whether a command only reads what it may, where a word stands for listed names, as `$(git ls-files)` does or a
    /// variable that loops over that.
    pub(super) fn reads_substituted_names(&mut self, words: &[Word]) -> bool {
        let found = words.iter().find_map(|word| {
            let substitution = if let Some([value]) = self.loops.values(word) { value } else { word };
            Some((word, NameList::substituted_for(substitution)?))
        });
        let Some((word, names)) = found else { return false };
        programs::reader_of_word(words, word)
            .is_some_and(|reader| self.check_names(&names).is_none() && self.check_paths(&reader).is_none())
    }

    /// The files that an input redirection may name: the word itself, unless it is a loop variable in quotes.
    pub(super) fn redirected_files(&mut self, word: &Word) -> Vec<Word> {
        let values = self.loops.values(word).filter(|values| word.raw.starts_with('"') && are_known(values));
        let files = values.map_or_else(|| vec![word.clone()], <[Word]>::to_vec);
        files.iter().filter(|file| file.raw != word.raw).for_each(|file| self.guard_path(file, PathAccess::Read));
        files
    }

    /// Whether the shell would neither split nor expand a value that stands without quotes.
    fn stays_one_word(&mut self, value: &Word) -> bool {
        let is_split = |text: &str| text.contains(char::is_whitespace);
        let is_simple = |text: &str| !is_split(text) && !text.contains(['*', '?', '[']);
        if value.is_plain() {
            return is_simple(&value.text) && !value.text.is_empty();
        }
        let paths = self.paths(value);
        // The pattern itself is among the paths.
        let mut files = paths.known.iter().filter(|path| path.symlink_metadata().is_ok());
        paths.is_complete && !is_split(&value.text) && files.all(|path| is_simple(&path.to_string_lossy()))
    }
}

fn are_known(values: &[Word]) -> bool {
    values.iter().all(|word| matches!(word.kind, WordKind::Plain | WordKind::Glob))
}
