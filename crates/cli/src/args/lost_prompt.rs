//! Refuses a command line on which a flag that takes many values has taken the prompt as one more.

use std::path::Path;

use agent_core::permission::split_rule_list;
use clap::{ArgMatches, Error, error::ErrorKind};

/// Tools of ours and of Claude Code's whose names are also plain words. Other tools' names have a second capital.
const ONE_WORD_TOOLS: &str = "Agent Artifact Bash Batch Cd Edit Glob Grep LS LSP Monitor Read Replace Skill Sleep Task View Workflow Write default";

#[derive(Clone, Copy)]
enum Takes {
    Tools,
    Betas,
    Folders,
    Configs,
}

/// Each flag that takes many values: its id, its name, and what it takes.
const FLAGS: [(&str, &str, Takes); 6] = [
    ("allowed_tools", "--allowedTools", Takes::Tools),
    ("disallowed_tools", "--disallowedTools", Takes::Tools),
    ("tools", "--tools", Takes::Tools),
    ("betas", "--betas", Takes::Betas),
    ("add_dir", "--add-dir", Takes::Folders),
    ("mcp_config", "--mcp-config", Takes::Configs),
];

/// `lacks_prompt` says that the run wants a prompt and no argument was read as one.
pub(super) fn refuse(matches: &ArgMatches, lacks_prompt: bool) -> Result<(), Error> {
    for (id, flag, takes) in FLAGS {
        let occurrences = matches.try_get_raw_occurrences(id).ok().flatten().into_iter().flatten();
        for (index, value) in occurrences.flat_map(Iterator::enumerate) {
            let value = value.to_string_lossy();
            if takes.is_sentence(&value) || (lacks_prompt && index > 0 && !takes.fits(&value)) {
                let shown: String = value.chars().take(200).collect();
                let message = format!(
                    "{flag} takes every argument up to the next flag, so it took {shown:?}, which {}.\n\
                     If that is the prompt, put it before {flag} or after `--`. If not, write {flag}=VALUE for each value.\n",
                    takes.misfit()
                );
                return Err(Error::raw(ErrorKind::InvalidValue, message));
            }
        }
    }
    Ok(())
}

impl Takes {
    fn fits(self, value: &str) -> bool {
        match self {
            Self::Tools => split_rule_list(value).iter().all(|word| is_tool(word)),
            Self::Betas => split_rule_list(value).iter().all(|word| word.contains('-')),
            Self::Folders => value.starts_with('~') || Path::new(value).is_dir(),
            Self::Configs => value.trim_start().starts_with('{') || Path::new(value).exists(),
        }
    }

    /// Whether a list is prose wherever it stands: it has words with no comma between them, and one that can be no value.
    fn is_sentence(self, value: &str) -> bool {
        let words = split_rule_list(value);
        let has_plain_word = words.iter().any(|word| !word.starts_with(char::is_uppercase) && !self.fits(word));
        let is_list = matches!(self, Self::Tools | Self::Betas);
        is_list && has_plain_word && words.len() > value.matches(',').count() + 1
    }

    fn misfit(self) -> &'static str {
        match self {
            Self::Tools => "does not look like tools or rules",
            Self::Betas => "does not look like the name of a beta",
            Self::Folders => "is not a folder",
            Self::Configs => "is neither JSON nor a file",
        }
    }
}

fn is_tool(word: &str) -> bool {
    let name = word.split('(').next().unwrap_or(word);
    let is_camel_case = name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && name.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    is_camel_case
        || name.starts_with("mcp__")
        || name.contains('*')
        || ONE_WORD_TOOLS.split(' ').any(|tool| tool == name)
}
