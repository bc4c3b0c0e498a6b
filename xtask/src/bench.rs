//! Runs the benchmark in `xtask/bench`. It is a package of its own, so that the engine and the server in it are optimised.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{dist, exec, install, workspace::Workspace};

const RIPGREP: &str = "ripgrep=15.2.0";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The parts to run [default: all]
    #[arg(value_parser = ["start", "turns", "bills", "waits", "growth", "resume", "crowd", "search", "slow-git"])]
    parts: Vec<String>,
    /// A folder in which npm has installed the peers; see docs/performance.md
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// The binary to measure [default: the one that `dist` makes]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Where the chart goes [default: target/bench.svg]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let ripgrep = install::conda(workspace, "ripgrep", &[RIPGREP])?.join("rg");
    let agent = match &arguments.agent {
        Some(given) => given.canonicalize()?,
        None => dist::build_for_host(workspace)?,
    };
    let suite = workspace.build("xtask-bench", &["--release".to_owned()])?;

    let mut command = workspace.command(&suite);
    if let Some(peers) = &arguments.peers {
        // Peers may try to reach their makers, so they get a network that holds loopback alone.
        command = workspace.command("unshare");
        command.args(["--net", "--map-root-user", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]).arg(&suite);
        command.arg("--peers").arg(peers.canonicalize().with_context(|| format!("cannot open {}", peers.display()))?);
    }
    let chart = arguments.chart.clone().unwrap_or_else(|| workspace.target.join("bench.svg"));
    command.arg("--agent").arg(agent).arg("--ripgrep").arg(ripgrep).arg("--chart").arg(chart);
    exec::run(command.args(&arguments.parts))
}
