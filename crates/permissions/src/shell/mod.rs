//! Reads a shell command into the steps that it would take.
//!
//! A command is read twice. The scanner follows bash's quoting rules, which the tree-sitter grammar does not always
//! do: it can take a new line's command for an argument, or miss a substitution. The grammar says whether the
//! command is well formed and made of known constructs. Unless both find the same operators, it is not understood.

mod expansion;
mod fallback;
mod grammar;
mod heredoc;
mod scanner;
mod word;

pub(crate) use fallback::guess_steps;
pub(crate) use word::{Word, WordKind, is_name};

const MAX_CHARACTERS: usize = 10_000;

/// Why a command is not understood, as the end of a sentence.
pub(crate) type ParseError = &'static str;

/// One event in the life of a script, in the order of execution.
#[derive(Debug)]
pub(crate) enum Step {
    Run(Command),
    /// A subshell starts.
    EnterSubshell,
    /// A subshell ends, which undoes its changes of folder.
    LeaveSubshell,
    /// What follows may run although something before it failed.
    Unconditional,
}

/// A simple command. The redirections of a compound command are one that has no words.
#[derive(Debug, Default)]
pub(crate) struct Command {
    pub(crate) assignments: Vec<Word>,
    pub(crate) words: Vec<Word>,
    /// The assignments and words as they were typed.
    pub(crate) typed: Vec<String>,
    pub(crate) reads: Vec<Word>,
    pub(crate) writes: Vec<Word>,
    /// The text of its here-document or here-string.
    pub(crate) input: Option<String>,
    /// The source of a here-document or here-string in which the shell expands variables.
    pub(crate) expanded_input: Vec<String>,
    /// For the header of a `for` loop, the words that its variable takes.
    pub(crate) loop_words: Vec<Word>,
    /// Whether its input is the standard output, and nothing else, of the command in the step before.
    pub(crate) reads_previous: bool,
    /// Whether the next step runs only after this one has succeeded in the same shell.
    pub(crate) gates_next: bool,
    pub(crate) in_loop: bool,
}

impl Command {
    fn is_empty(&self) -> bool {
        self.typed.is_empty() && self.reads.is_empty() && self.writes.is_empty() && self.input.is_none()
    }
}

/// The shell that will run a command.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Dialect {
    #[default]
    Bash,
    /// Any `sh`, which may read bash's own syntax in another way: to dash, `ls &> f rm x` is two commands.
    Posix,
}

pub(crate) fn parse(source: &str, dialect: Dialect) -> Result<Vec<Step>, ParseError> {
    if source.chars().nth(MAX_CHARACTERS).is_some() {
        return Err("it is longer than 10,000 characters");
    }
    if source.contains('\0') {
        return Err("it holds a NUL character");
    }
    scanner::Scanner::new(source, dialect).scan()
}
