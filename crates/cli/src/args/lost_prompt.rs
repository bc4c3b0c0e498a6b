//! Refuses a command line on which a flag that takes many values has taken the prompt as one more.

use std::path::Path;

use agent_core::permission::split_rule_list;
use clap::{ArgMatches, Error, error::ErrorKind};

/// Tools of ours and of Claude Code's whose names are also plain words. Other tools' names have a second capital.
const ONE_WORD_TOOLS: &str = "Agent Artifact Bash Batch Cd Edit Glob Grep LS LSP Monitor Read Replace Skill Sleep Task View Workflow Write default";

#[derive(Clone, Copy)]
enum ValueKind {
    Tools,
    Betas,
    Folders,
    Configs,
}

/// Each flag that takes many values: its id, its name, and the kind of its values.
const FLAGS: [(&str, &str, ValueKind); 6] = [
    ("allowed_tools", "--allowedTools", ValueKind::Tools),
    ("disallowed_tools", "--disallowedTools", ValueKind::Tools),
    ("tools", "--tools", ValueKind::Tools),
    ("betas", "--betas", ValueKind::Betas),
    ("add_dir", "--add-dir", ValueKind::Folders),
    ("mcp_config", "--mcp-config", ValueKind::Configs),
];

/// `lacks_prompt` says that the run wants a prompt and no argument was read as one.
pub(super) fn refuse(matches: &ArgMatches, lacks_prompt: bool) -> Result<(), Error> {
    for (id, flag, kind) in FLAGS {
        let occurrences = matches.try_get_raw_occurrences(id).ok().flatten().into_iter().flatten();
        for (index, value) in occurrences.flat_map(Iterator::enumerate) {
            let value = value.to_string_lossy();
            if kind.is_sentence(&value) || (lacks_prompt && index > 0 && !kind.fits(&value)) {
                let shown: String = value.chars().take(200).collect();
                let message = format!(
                    "{flag} takes every argument up to the next flag, so it took {shown:?}, which {}.\n\
                     If that is the prompt, put it before {flag} or after `--`. If not, write {flag}=VALUE for each value.\n",
                    kind.mismatch()
                );
                return Err(Error::raw(ErrorKind::InvalidValue, message));
            }
        }
    }
    Ok(())
}

impl ValueKind {
    fn fits(self, value: &str) -> bool {
        match self {
            Self::Tools => split_rule_list(value).iter().all(|word| is_tool(word)),
            Self::Betas => split_rule_list(value).iter().all(|word| word.contains('-')),
            Self::Folders => value.starts_with('~') || Path::new(value).is_dir(),
            Self::Configs => value.trim_start().starts_with('{') || Path::new(value).exists(),
        }
    }

    /// Whether a value is clearly a sentence: it has words with no comma between them, and one that is not a valid value.
    fn is_sentence(self, value: &str) -> bool {
        let words = split_rule_list(value);
        let has_plain_word = words.iter().any(|word| !word.starts_with(char::is_uppercase) && !self.fits(word));
        let is_list = matches!(self, Self::Tools | Self::Betas);
        is_list && has_plain_word && words.len() > value.matches(',').count() + 1
    }

    fn mismatch(self) -> &'static str {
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
