//! The flags of `agent batch`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use agent_batch::Shard;
use clap::{Args, Subcommand, ValueEnum};

use super::{EngineArgs, ProgressStyle};

const NOTES: &str = "\
A task is one line of JSON:
  {\"id\": \"api\", \"prompt\": \"fix the tests\", \"dir\": \"repos/api\", \"worktree\": true, \"until\": \"make test\"}
It may also have model, attempts, max_turns, max_budget_usd and timeout.

Flags apply to each task, except two: --timeout bounds this run of the batch, and --max-budget-usd all
its runs and shards together. Run it again to skip what is finished and resume what was interrupted.

Exit codes:
  0 all succeeded    1 some failed    2 bad tasks or flags    3 the budget or the time ran out
  75 some are left; run it again      130, 143 ended by SIGINT, SIGTERM";

/// The flags that a batch refuses, since each task has its own session and patch. They are hidden from its help.
const SINGLE_RUN_FLAGS: [&str; 14] = [
    "latest",
    "resume",
    "session",
    "fork_session",
    "resume_session_at",
    "resume_drops_turn",
    "session_id",
    "name",
    "session_dir",
    "no_session_persistence",
    "record",
    "replay",
    "replay_exact",
    "patch",
];

#[derive(Args)]
#[command(
    after_help = NOTES,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    mut_arg("max_budget_usd", |flag| flag.help("The most that the batch spends, in all its runs and shards")),
    mut_arg("timeout", |flag| flag.help("The longest that this run of the batch takes, such as 90s or 10m")),
    mut_args(|flag| if SINGLE_RUN_FLAGS.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag })
)]
pub(crate) struct BatchArgs {
    #[command(subcommand)]
    pub command: Option<BatchCommand>,
    /// The tasks, one JSON object a line
    #[arg(required = true)]
    pub tasks: Option<PathBuf>,
    /// Where results, patches and sessions are kept [default: NAME.out, for NAME.jsonl]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How many tasks run at a time
    #[arg(short, long, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,
    /// Run part I of N, counted from 1, with 1/N of the budget
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Run each task N times, as ID, ID@2 and so on, for a comparison
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeat: NonZeroUsize,
    /// Also resume the tasks that have failed
    #[arg(long)]
    pub retry_failed: bool,
    /// How progress is shown on stderr [default: live on a terminal, plain where CI is set, else off]
    #[arg(long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "plain")]
    pub progress: Option<ProgressStyle>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Subcommand)]
pub(crate) enum BatchCommand {
    /// Join the results of shards, and name the tasks that have none
    Merge {
        /// The tasks that the shards were given
        tasks: PathBuf,
        /// Folders that hold shards' results [default: that of --out]
        folders: Vec<PathBuf>,
        /// Where the joined results go [default: NAME.out, for NAME.jsonl]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// The --repeat that the shards were given
        #[arg(long, value_name = "N", default_value = "1")]
        repeat: NonZeroUsize,
    },
    /// Compare output directories task by task: tasks solved, cost per solved task and time
    Compare {
        /// The output directories. Each later one is compared with the first
        #[arg(required = true, num_args = 2.., value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        /// Text, JSON, or one self-contained page with a chart
        #[arg(long, default_value = "text")]
        format: ComparisonFormat,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ComparisonFormat {
    Text,
    Json,
    Html,
}

pub(crate) fn output_folder(named: Option<PathBuf>, tasks: &Path) -> PathBuf {
    named.unwrap_or_else(|| Path::new(tasks.file_stem().unwrap_or_default()).with_added_extension("out"))
}
