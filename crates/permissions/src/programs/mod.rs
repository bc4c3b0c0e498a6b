//! What well-known programs do with their arguments.

mod editors;
mod git;
mod options;
mod readers;
mod sed;
mod variables;
pub(crate) mod wrappers;

pub(crate) use git::subcommand as git_subcommand;
pub(crate) use variables::{is_harmless_alone, is_harmless_prefix};

use crate::shell::{Shape, Word};

/// What a command does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    /// It sees names and sizes.
    List,
    /// It runs git there.
    Repository,
    Read,
    /// It reads a file, or the files in a folder through whatever links are there.
    Compare,
    /// It reads every file below.
    Search,
    Write,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It changes nothing, and reads only its paths.
    Reader,
    /// It changes nothing, but may read more than its paths.
    RoamingReader,
    /// It reads and changes only its paths.
    Editor,
    /// It may do anything.
    Other,
    /// It may do anything, although it looks harmless: only a rule that spells it out allows it.
    Deceptive,
}

#[derive(Debug)]
pub(crate) struct Usage {
    pub(crate) kind: Kind,
    pub(crate) paths: Vec<(Word, Touch)>,
}

impl Usage {
    fn new<'a>(kind: Kind, paths: impl IntoIterator<Item = &'a Word>, touch: Touch) -> Self {
        Self { kind, paths: paths.into_iter().map(|path| (path.clone(), touch)).collect() }
    }

    fn without_paths(kind: Kind) -> Self {
        Self { kind, paths: Vec::new() }
    }

    fn or_here(mut self, touch: Touch) -> Self {
        if self.paths.is_empty() {
            self.paths.push((Word::new(".", Shape::Plain), touch));
        }
        self
    }
}

/// What the command with these words does.
pub(crate) fn usage(words: &[Word]) -> Usage {
    let Some((program, arguments)) = words.split_first() else {
        return Usage::without_paths(Kind::Reader);
    };
    let name = program.file_name();
    let known = match name {
        "git" => Some(git::usage(arguments)),
        "sed" => Some(sed::usage(arguments)),
        _ => readers::usage(name, arguments).or_else(|| editors::usage(name, arguments)),
    };
    let mut usage = known.unwrap_or(Usage::without_paths(Kind::Other));
    // `./ls` is not `ls`, though it is best assumed to touch the same files.
    if (program.text != name || !program.is_plain()) && usage.kind != Kind::Deceptive {
        usage.kind = Kind::Other;
    }
    usage
}

/// Whether `word` is in a list whose members are parted by spaces.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|member| member == word)
}
