//! Refuses slips that would otherwise be paid for: a misspelt subcommand, and a tool's name in the wrong case.

use agent_core::{permission::split_rule_list, tool::names};
use clap::{ArgMatches, Command, Error, error::ErrorKind};

/// Subcommands of `claude` that have no counterpart here.
const UNSUPPORTED: [&str; 8] = ["auth", "doctor", "install", "login", "mcp", "plugin", "setup-token", "update"];

pub(super) fn refuse(command: &Command, word: &str) -> Result<(), Error> {
    let lower = word.to_lowercase();
    let mut names = command.get_subcommands().map(Command::get_name).chain(["help"]);
    let problem = match names.find(|name| is_close(&lower, name)) {
        Some(name) if name == word => format!("the subcommand must come first, as in `agent {name}`."),
        Some(name) => format!("there is no subcommand `{word}`; did you mean `agent {name}`?"),
        None if word == "version" => "there is no subcommand `version`; did you mean `agent --version`?".to_owned(),
        None if UNSUPPORTED.contains(&word) => {
            format!("there is no subcommand `{word}`; `agent help` lists the subcommands.")
        }
        None => return Ok(()),
    };
    let message = format!("{problem}\nTo send the word as a prompt, write `agent -p {word}`.\n");
    Err(Error::raw(ErrorKind::InvalidSubcommand, message))
}

pub(super) fn refuse_miscased_tools(matches: &ArgMatches) -> Result<(), Error> {
    for (id, flag) in [("allowed_tools", "--allowedTools"), ("disallowed_tools", "--disallowedTools")] {
        let values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
        for rule in values.flat_map(|value| split_rule_list(&value.to_string_lossy())) {
            if let Some(meant) = names::with_correct_case(&rule) {
                let message = format!("{flag}: tool names are case-sensitive, so write `{meant}` for `{rule}`.\n");
                return Err(Error::raw(ErrorKind::InvalidValue, message));
            }
        }
    }
    Ok(())
}

fn is_close(word: &str, name: &str) -> bool {
    let max_typos = if name.len() < 6 { 1 } else { 2 };
    let is_one_word = word.len() <= 2 * name.len() && !word.contains([' ', '/']);
    is_one_word && (strsim::osa_distance(word, name) <= max_typos || (word.len() >= 4 && name.starts_with(word)))
}
