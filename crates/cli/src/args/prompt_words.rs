//! Recognises a prompt that the shell has split into words.

use std::ffi::OsString;

use clap::{Arg, CommandFactory, Error, error::ErrorKind};

use super::Cli;

/// The error for a command line that would be valid if the prompt could be several arguments.
pub(super) fn explain_unquoted(arguments: &[OsString]) -> Option<Error> {
    let lenient = Cli::command().mut_arg("prompt", |prompt: Arg| prompt.num_args(1..).action(clap::ArgAction::Append));
    let matches = lenient.try_get_matches_from(arguments).ok()?;
    let words = Vec::from_iter(matches.get_many::<String>("prompt")?.map(String::as_str));
    let message = format!("the prompt must be one argument. Put it in quotes: agent -p {:?}\n", words.join(" "));
    (words.len() > 1).then(|| Error::raw(ErrorKind::TooManyValues, message))
}
