//! The flags of `agent review`.

use std::path::PathBuf;

use agent_review::{Format, Severity, Target};
use clap::Args;

use super::{EngineArgs, ProgressStyle, values};

const NOTES: &str = "\
With none of --base, --commit and --uncommitted, it reviews all work since the default branch, committed or not.
The model can read and search. With --sandbox it can also run commands, and the checkout stays read-only.

Exit codes:
  0 the whole change was reviewed    1 a finding reached --fail-on, or a permanent failure
  2 bad flags or revisions           3 a limit left files unreviewed    75 transient failure; retry";

/// A review starts its own conversations, changes nothing and has its own schema.
const HIDDEN_FLAGS: [&str; 12] = [
    "latest",
    "resume",
    "session",
    "fork_session",
    "resume_session_at",
    "resume_drops_turn",
    "json_schema",
    "until",
    "until_timeout",
    "attempts",
    "protect",
    "patch",
];

#[derive(Args)]
#[command(
    after_help = NOTES,
    args_override_self = true,
    mut_args(|flag| if HIDDEN_FLAGS.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag })
)]
pub(crate) struct ReviewArgs {
    /// What to pay attention to, in your own words
    pub focus: Option<String>,
    /// Review the commits since HEAD left this branch, as a pull request shows them
    #[arg(long, value_name = "REF", group = "target")]
    base: Option<String>,
    /// Review one commit
    #[arg(long, value_name = "SHA", group = "target")]
    commit: Option<String>,
    /// Review staged, unstaged and untracked files
    #[arg(long, group = "target")]
    uncommitted: bool,
    /// What is printed
    #[arg(long, default_value = "text", value_parser = values::one_of::<Format>(["text", "json", "github", "sarif", "gitlab"]))]
    pub format: Format,
    /// Exit with 1 if a finding is at least this severe
    #[arg(long, value_name = "SEVERITY", value_parser = values::one_of::<Severity>(["high", "medium", "low"]))]
    pub fail_on: Option<Severity>,
    /// Report only what is not in this earlier result, or in these comments from gh api
    #[arg(long, value_name = "FILE")]
    pub previous: Option<PathBuf>,
    /// How progress is shown on stderr [default: live on a terminal, plain where CI is set, else off]
    #[arg(long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "plain")]
    pub progress: Option<ProgressStyle>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl ReviewArgs {
    pub(crate) fn target(&self) -> Target {
        match (&self.base, &self.commit) {
            (Some(base), _) => Target::Base(base.clone()),
            (_, Some(commit)) => Target::Commit(commit.clone()),
            _ if self.uncommitted => Target::Uncommitted,
            _ => Target::Branch,
        }
    }
}
