//! Runs the simulation in `suite/` at length. It is a test, so that tokio's paused clock stays out of the product.

use anyhow::Result;

use crate::{exec, workspace::Workspace};

/// Where the time goes. Optimising only these spares a second build of every dependency, and keeps overflow checks.
const OPTIMISED: [&str; 5] = ["agent-core", "agent-compaction", "agent-cost-tracker", "agent-query-loop", "xtask"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many conversations to play [default: 100000, or 1 with --seed]. A single one is traced
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// The seed of the first; the others count up from it [default: 0]
    #[arg(long, value_name = "S")]
    seed: Option<u32>,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let runs = arguments.runs.unwrap_or(if arguments.seed.is_some() { 1 } else { 100_000 });
    let mut cargo = workspace.cargo();
    cargo.args(["test", "--package=xtask", "--test=simulate"]);
    for package in OPTIMISED {
        let settings = ["opt-level=2", "debug-assertions=false"];
        cargo.args(settings.map(|setting| format!("--config=profile.dev.package.{package}.{setting}")));
    }
    cargo.env("SIMULATE_RUNS", runs.to_string()).env("SIMULATE_SEED", arguments.seed.unwrap_or(0).to_string());
    exec::run(cargo.args(["--", "--nocapture"]))
}
