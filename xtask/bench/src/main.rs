//! The benchmark behind `cargo xtask bench`. It prints Markdown tables, and fails if `agent` does not finish its job.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bills;
mod chart;
mod crowd;
#[allow(dead_code, reason = "xtask uses more of it")]
#[path = "../../src/exec.rs"]
mod exec;
mod measure;
mod program;
mod scale;
#[allow(dead_code, reason = "xtask uses more of it")]
#[path = "../../src/scratch.rs"]
mod scratch;
mod search;
mod speed;
mod table;
mod waits;

use std::{env, fs, path::PathBuf};

use anyhow::Result;
use clap::Parser;

use crate::{program::Program, table::Comparison};

#[derive(Parser)]
struct Arguments {
    parts: Vec<String>,
    #[arg(long)]
    agent: PathBuf,
    #[arg(long)]
    ripgrep: PathBuf,
    #[arg(long)]
    chart: PathBuf,
    #[arg(long)]
    peers: Option<PathBuf>,
}

fn main() -> Result<()> {
    if env::var_os(crowd::ROLE_VARIABLE).is_some() {
        return crowd::converse();
    }
    let arguments = Arguments::parse();
    let selects = |part: &str| arguments.parts.is_empty() || arguments.parts.iter().any(|given| given == part);
    let agent = Program::agent(&arguments.agent);
    let peers = arguments.peers.as_deref().map_or(Ok(Vec::new()), Program::peers)?;

    let mut comparison = Comparison::default();
    let comparisons = [("start", speed::start as fn(&_) -> Result<_>), ("turns", speed::turns), ("bills", bills::both)];
    for (part, compare) in comparisons.into_iter().filter(|(part, _)| selects(part)) {
        eprintln!("== {part}");
        comparison.add(&agent.name, compare(&agent)?);
        for peer in &peers {
            let figures = compare(peer).inspect_err(|error| println!("{} did not finish {part}: {error}", peer.name));
            comparison.add(&peer.name, figures.unwrap_or_default());
        }
    }
    if !comparison.rows.is_empty() {
        println!("{comparison}");
        fs::write(&arguments.chart, chart::draw(&comparison))?;
        eprintln!("The chart is in {}", arguments.chart.display());
    }

    let mut findings = Vec::new();
    for part in ["waits", "growth", "resume", "crowd", "search", "slow-git"].into_iter().filter(|part| selects(part)) {
        eprintln!("== {part}");
        findings.extend(match part {
            "waits" => waits::measure()?,
            "growth" => scale::growth(&agent)?,
            "resume" => scale::resume(&agent)?,
            "crowd" => crowd::measure()?,
            "search" => search::beside_ripgrep(&agent, &arguments.ripgrep)?,
            _ => scale::slow_git(&agent)?,
        });
    }
    if !findings.is_empty() {
        println!("| Measure | Result |\n|---|---|");
        findings.iter().for_each(|(measure, result)| println!("| {measure} | {result} |"));
    }
    Ok(())
}
