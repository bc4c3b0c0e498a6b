//! Runs the binary against real programs. A check is one module here and one row of [`CHECKS`]; the files that it
//! needs lie in `xtask/interop/NAME/`.

mod api_types;
mod aws;
mod ccusage;
mod deploy;
mod harbor;
mod litellm;
mod llama;
mod mcp;
mod otlp;
mod packages;
mod proxy;
mod sdk;
mod service;
mod toolchains;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::workspace::Workspace;

/// Takes the workspace and the built `agent`.
type Check = fn(&Workspace, &Path) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    ("api-types", api_types::run),
    ("aws", aws::run),
    ("ccusage", ccusage::run),
    ("deploy", deploy::run),
    ("harbor", harbor::run),
    ("litellm", litellm::run),
    ("llama", llama::run),
    ("mcp", mcp::run),
    ("otlp", otlp::run),
    ("packages", packages::run),
    ("proxy", proxy::run),
    ("pull-requests", deploy::run_pull_requests),
    ("sdk", sdk::run),
    ("toolchains", toolchains::run),
];

/// These run only when named, since they download or install a great deal.
const HEAVY: &[&str] = &["harbor", "litellm", "llama", "toolchains"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The checks to run [default: all but the heavy ones]
    #[arg(value_parser = PossibleValuesParser::new(CHECKS.iter().map(|(name, _)| name)))]
    names: Vec<String>,
    /// The binary to check [default: a debug build]
    #[arg(long)]
    agent: Option<PathBuf>,
}

impl Arguments {
    fn selects(&self, name: &str) -> bool {
        if self.names.is_empty() { !HEAVY.contains(&name) } else { self.names.iter().any(|given| given == name) }
    }
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let agent = match &arguments.agent {
        Some(given) => given.canonicalize()?,
        None => workspace.build_agent()?,
    };
    ensure!(agent.ends_with("agent"), "the binary must be named `agent`, as the manual's examples call it");
    let (mut passed, mut failed) = (Vec::new(), Vec::new());
    for (name, check) in CHECKS.iter().filter(|(name, _)| arguments.selects(name)) {
        eprintln!("== interop: {name}");
        match check(workspace, &agent) {
            Ok(()) => passed.push(name),
            Err(error) => {
                eprintln!("error: {error:#}");
                failed.push(name);
            }
        }
    }
    println!("These checks passed: {passed:?}");
    ensure!(failed.is_empty(), "these checks failed: {failed:?}");
    Ok(())
}
