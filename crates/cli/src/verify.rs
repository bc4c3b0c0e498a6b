//! `agent verify`.

use std::{path::PathBuf, time::Duration};

use agent_batch::{Check, Verdict, Verification, VerifyOutcome};
use agent_core::text::parse_duration;
use agent_runtime::{Environment, Options, SandboxMode, SetupError};
use clap::{Args, ValueEnum};

use crate::{exit, inspect, shutdown::Shutdown, stderr};

const NOTES: &str = "\
The patch is applied to a clean tree of the base, and the checks run there in the sandbox. They also run
without the patch. No model and no key is needed, and the checkout is not changed.

Exit codes:
  0 verified    1 not verified    2 bad flags, or no tree or sandbox could be made";

#[derive(Args)]
#[command(after_help = NOTES)]
pub(crate) struct VerifyArgs {
    /// The patch, with paths from the top of the repository
    patch: PathBuf,
    /// A command that must pass with the patch. Repeatable
    #[arg(long, value_name = "COMMAND", required = true)]
    until: Vec<String>,
    /// The longest that each --until command runs [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    until_timeout: Option<Duration>,
    /// Files that must stay as they are in the base, as a gitignore pattern such as tests. Repeatable
    #[arg(long, value_name = "PATH")]
    protect: Vec<String>,
    /// A command that prepares each tree, such as by installing dependencies. Repeatable
    #[arg(long, value_name = "COMMAND")]
    setup: Vec<String>,
    /// The branch, tag or commit that the patch is for
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    base: String,
    /// Also require that a check fails without the patch
    #[arg(long)]
    must_fail_first: bool,
    /// Let the checks use the network
    #[arg(long)]
    sandbox_network: bool,
    /// Let the checks reach this host, such as localhost:5432. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    sandbox_allow: Vec<String>,
    /// Limit --setup, which otherwise has the whole network, to this host and those of --sandbox-allow. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    setup_allow: Vec<String>,
    /// Run the patched code unconfined, as in a container that is thrown away
    #[arg(long, conflicts_with = "sandbox_network")]
    no_sandbox: bool,
    /// Pass these secret variables on to the commands
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// What is printed
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    output_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) async fn run(args: VerifyArgs) -> Result<u8, SetupError> {
    let mut options = Options::default();
    (options.until, options.until_timeout, options.protect) = (args.until, args.until_timeout, args.protect);
    (options.sandbox_network, options.pass_env) = (args.sandbox_network, args.pass_env);
    (options.sandbox_allow, options.setup_allow) = (args.sandbox_allow, args.setup_allow);
    options.sandbox = (!args.no_sandbox).then_some(SandboxMode::Workspace);
    let shutdown = Shutdown::listen(&options)?;
    let verification = Verification::new(args.patch, ".", Environment::of_process()).options(options).setup(args.setup);
    let verdict = tokio::select! {
        verdict = verification.base(args.base).must_fail_first(args.must_fail_first).run() => verdict?,
        cause = shutdown.requested() => return Ok(cause.exit_code()),
    };
    verdict.notices.iter().for_each(|notice| stderr::print(notice));
    verdict.error.iter().flat_map(|error| error.lines()).for_each(stderr::print);
    let printed = inspect::print(&match args.output_format {
        Format::Text => describe(&verdict),
        Format::Json => agent_headless::defuse_json(&serde_json::json!(verdict).to_string()).into_owned() + "\n",
    });
    Ok(if verdict.outcome == VerifyOutcome::Verified { printed } else { exit::FAILURE })
}

fn describe(verdict: &Verdict) -> String {
    let checks = |checks: &[Check]| match checks.last() {
        None => "the checks did not run".to_owned(),
        Some(last) if last.passed => "the checks pass".to_owned(),
        Some(last) => format!("`{}` fails", stderr::sanitize(&last.command)),
    };
    let headline = match verdict.outcome {
        VerifyOutcome::Verified => "Verified".to_owned(),
        other => format!("Not verified ({})", <&str>::from(other)),
    };
    let (before, after) = (checks(&verdict.checks_before), checks(&verdict.checks));
    format!("{headline} on {:.12}.\nWithout the patch, {before}.\nWith the patch, {after}.\n", verdict.base_commit)
}
