//! The command line.

mod batch;
mod engine;
mod host;
mod ignored;
mod lost_prompt;
mod mistyped;
mod prompt_words;
mod refused;
mod review;
mod sandbox;
mod values;

use std::{ffi::OsString, path::PathBuf};

pub(crate) use batch::{BatchArgs, BatchCommand, ComparisonFormat, output_folder};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
pub(crate) use engine::EngineArgs;
use host::HostArgs;
pub(crate) use host::{InputFormat, PermissionPrompts};
pub(crate) use review::ReviewArgs;
pub(crate) use sandbox::SandboxArgs;

use crate::generate::Generated;

const SHORT_HELP: &str = include_str!("short_help.txt");

const EXAMPLES: &str = "\
Examples:
  agent -p \"fix the failing test\" --sandbox workspace
  agent review --base origin/main --max-budget-usd 2
  agent -p \"add a --json flag\" --allowedTools Edit 'Bash(cargo test *)' --max-budget-usd 2
  agent -p \"upgrade the dependencies\" --sandbox workspace --until 'make test' --patch upgrade.patch
  agent -p \"now update the changelog\" --continue --allowedTools Edit
  agent batch tasks.jsonl --sandbox workspace --max-budget-usd 20

Exit codes:
  0 success    1 permanent failure    2 bad flags or settings    3 a limit ran out; resume it
  75 transient failure; retry       130, 143 ended by SIGINT, SIGTERM";

/// A headless coding agent: gives a task to a language model, and runs the tools that it calls until the work is done.
#[derive(Parser)]
#[command(
    name = "agent",
    after_help = EXAMPLES,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The task. Text that is piped in follows it
    pub prompt: Option<String>,
    /// Run without a terminal interface, as this program always does
    #[arg(short, long)]
    print: bool,
    /// Print the protocol's version and this program's
    #[arg(short = 'v', long)]
    pub version: bool,
    /// Print the man page, or a shell's completions
    #[arg(long, value_name = "WHAT")]
    pub generate: Option<Generated>,
    #[command(flatten)]
    pub io: IoArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Review a change, and print findings for its lines
    Review(Box<ReviewArgs>),
    /// Run a file of tasks side by side, under one budget
    Batch(Box<BatchArgs>),
    /// Apply a patch to a clean tree and run the checks, with no model and no key
    Verify(Box<crate::verify::VerifyArgs>),
    /// List this directory's sessions, newest first
    Sessions {
        /// Where sessions are kept
        #[arg(long, value_name = "DIR")]
        session_dir: Option<PathBuf>,
        /// Print a JSON object for each
        #[arg(long)]
        json: bool,
    },
    /// Print the settings in force, where each came from, and what was ignored
    Config {
        /// Send one small request with a tool to the provider, and say what works and what to change
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        engine: Box<EngineArgs>,
    },
    /// Print a session's outcome, diff, timeline and costs
    Report(ReportArgs),
    /// Run one command in the sandbox, with no model, and say what this host enforces
    Sandbox(Box<SandboxArgs>),
    /// Watch the real tools fix a failing test, with scripted replies and no key
    Demo,
}

#[derive(Args)]
pub(crate) struct ReportArgs {
    /// The session's id, name or path, or a batch's output directory [default: this directory's newest session]
    pub session: Option<String>,
    /// Markdown, one self-contained page, or a trajectory for benchmark runners
    #[arg(long, default_value = "markdown")]
    pub format: ReportFormat,
    /// Where sessions are kept
    #[arg(long, value_name = "DIR")]
    pub session_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ReportFormat {
    Markdown,
    Html,
    Atif,
}

#[derive(Args)]
#[command(next_help_heading = "Input and output")]
pub(crate) struct IoArgs {
    /// What is printed
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub output_format: OutputFormat,
    /// With json, print every message and not only the result
    #[arg(long)]
    pub verbose: bool,
    /// With stream-json, print the model's stream as it arrives
    #[arg(long)]
    pub include_partial_messages: bool,
    /// With stream-json, print the start and end of every hook
    #[arg(long)]
    pub include_hook_events: bool,
    /// With stream-json, print subagents' text as well as their tool calls
    #[arg(long)]
    pub forward_subagent_text: bool,
    /// Whether to read piped input beside a prompt argument [default: wait 3 s for it to begin]
    #[arg(long, value_name = "CHOICE")]
    pub stdin: Option<StdinChoice>,
    /// How progress is shown on stderr [default: live on a terminal, plain where CI is set, else off]
    #[arg(long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "plain")]
    pub progress: Option<ProgressStyle>,
    /// Log to stderr; the filter is a list such as agent_api_client=trace
    #[arg(long, value_name = "FILTER", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub debug: Option<String>,
    /// Log to this file
    #[arg(long, value_name = "FILE")]
    pub debug_file: Option<PathBuf>,
    #[command(flatten)]
    pub host: HostArgs,
}

impl IoArgs {
    pub(crate) fn fill(&self, options: &mut agent_runtime::Options) {
        options.partial_events = self.include_partial_messages && self.output_format == OutputFormat::StreamJson;
        options.own_files = redirections().chain(self.debug_file.clone()).collect();
        if self.host.permission_prompts == PermissionPrompts::None {
            options.permission_prompt_tool = None;
        }
    }

    pub(crate) fn messages(&self) -> agent_headless::Options {
        let mut messages = agent_headless::Options::default();
        messages.partial_messages = self.include_partial_messages;
        messages.hook_events = self.include_hook_events;
        messages.subagent_text = self.forward_subagent_text;
        messages.replay_user_messages = self.host.replay_user_messages;
        messages
    }
}

/// The files that stdout and stderr are redirected to. Only Linux can tell.
pub(crate) fn redirections() -> impl Iterator<Item = PathBuf> {
    let targets = ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().flat_map(std::fs::read_link);
    targets.filter(|target| target.is_absolute())
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum StdinChoice {
    Wait,
    Ignore,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ProgressStyle {
    Live,
    Plain,
    Off,
}

impl Cli {
    /// Prints the help or the error and exits, if the command line asks for no run.
    pub(crate) fn read() -> Self {
        Self::from_arguments(&std::env::args_os().collect::<Vec<_>>()).unwrap_or_else(|error| error.exit())
    }

    fn from_arguments(arguments: &[OsString]) -> Result<Self, clap::Error> {
        let mut command = Self::command();
        if matches!(arguments, [_, only] if only == "-h") {
            command = command.override_help(SHORT_HELP);
        }
        let marks_prompt = arguments.iter().any(|argument| ["-p", "--print", "--"].iter().any(|mark| argument == mark));
        // Checked before parsing, which would otherwise fail on the intended subcommand's flags first.
        if let Some(first) = arguments.get(1).and_then(|first| first.to_str()).filter(|_| !marks_prompt)
            && !first.starts_with('-')
            && first != "help"
            && command.find_subcommand(first).is_none()
        {
            mistyped::refuse(&command, first)?;
        }
        let explain = |error| prompt_words::explain_unquoted(arguments).unwrap_or_else(|| refused::explain(error));
        let matches = command.try_get_matches_from_mut(arguments).map_err(explain)?;
        let cli = Self::from_arg_matches(&matches)?;
        if let Some(word) = cli.prompt.as_ref().filter(|_| !marks_prompt && !cli.print) {
            mistyped::refuse(&command, word)?;
        }
        match matches.subcommand() {
            Some((_, matches)) => lost_prompt::refuse(matches, false)?,
            None => {
                lost_prompt::refuse(&matches, cli.prompt.is_none() && cli.io.host.input_format == InputFormat::Text)?
            }
        }
        mistyped::refuse_miscased_tools(matches.subcommand().map_or(&matches, |(_, matches)| matches))?;
        Ok(cli)
    }
}
