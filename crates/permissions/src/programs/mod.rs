//! What well-known programs do with their arguments.

mod editors;
mod filters;
mod git;
mod languages;
mod names;
mod options;
mod readers;
mod sed;
mod variables;
mod versions;
pub(crate) mod wrappers;

pub(crate) use git::subcommand as git_subcommand;
pub(crate) use names::{NameList, reader_of_names, reader_of_word};
pub(crate) use variables::{is_harmless_alone, is_harmless_prefix, secret_in};

use crate::shell::{Word, WordKind};

/// What a command does to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathAccess {
    /// Sees names and sizes.
    List,
    /// Runs git in the folder.
    Repository,
    /// Runs the Rust toolchain that the folder chooses.
    Toolchain,
    Read,
    /// Reads every file below the path, through whatever links are there.
    Follow,
    /// Reads every file below the path.
    Search,
    Write,
    Remove,
}

/// How much a command can do, given its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProgramKind {
    /// Changes nothing, and reads only its paths.
    Reader,
    /// Changes nothing, but may read more than its paths.
    UnboundedReader,
    /// Reads and changes only its paths.
    Editor,
    /// May do anything.
    Other,
    /// Looks harmless but may do anything, as `find -exec` does, so no prefix rule allows it.
    NeedsExactRule,
}

/// What a command does, and to which paths.
#[derive(Debug)]
pub(crate) struct Effects {
    pub(crate) kind: ProgramKind,
    pub(crate) paths: Vec<(Word, PathAccess)>,
}

impl Effects {
    fn new<'a>(kind: ProgramKind, paths: impl IntoIterator<Item = &'a Word>, access: PathAccess) -> Self {
        Self { kind, paths: paths.into_iter().map(|path| (path.clone(), access)).collect() }
    }

    fn without_paths(kind: ProgramKind) -> Self {
        Self { kind, paths: Vec::new() }
    }

    fn or_cwd(mut self, access: PathAccess) -> Self {
        if self.paths.is_empty() {
            self.paths.push((Word::new(".", WordKind::Plain), access));
        }
        self
    }
}

/// What the command with these words does.
pub(crate) fn effects(words: &[Word]) -> Effects {
    let Some((program, arguments)) = words.split_first() else {
        return Effects::without_paths(ProgramKind::Reader);
    };
    let name = program.file_name();
    let known = versions::effects(name, arguments).or_else(|| match name {
        "git" => Some(git::effects(arguments)),
        "sed" => Some(sed::effects(arguments)),
        _ => [filters::effects, languages::effects, readers::effects, editors::effects]
            .iter()
            .find_map(|effects| effects(name, arguments)),
    });
    let mut effects = known.unwrap_or(Effects::without_paths(ProgramKind::Other));
    // `./ls` is not `ls`, though it is best assumed to touch the same files.
    if (program.text != name || !program.is_plain()) && effects.kind != ProgramKind::NeedsExactRule {
        effects.kind = ProgramKind::Other;
    }
    effects
}

/// Whether a reader may run beside other calls. `sleep` is there to delay them, and a file's name could give some
/// readers an option that writes.
pub(crate) fn may_run_concurrently(words: &[Word]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return true };
    let has_unsafe_options = filters::is_listed(&program.text) || listed("jq sed", &program.text);
    program.text != "sleep" && !(has_unsafe_options && arguments.iter().any(Word::may_hide_option))
}

/// Whether `word` is in a space-separated list.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|member| member == word)
}
