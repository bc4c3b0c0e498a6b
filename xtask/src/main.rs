//! Development tasks: `cargo xtask --help`.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod demo;
mod dist;
mod exec;
mod install;
mod interop;
mod lint;
mod scratch;
mod simulate;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

use crate::workspace::Workspace;

/// Development tasks. The tools that they need are installed under the target folder on first use.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure speed, memory and simulated bills, beside peers if they are given
    Bench(bench::Arguments),
    /// Watch the agent fix a failing test, with scripted model replies and no key
    Demo,
    /// Make archives and wheels of the binary, with its man page, completions and licences
    Dist(dist::Arguments),
    /// Run the binary against real programs on loopback
    Interop(interop::Arguments),
    /// Check formatting, lints, docs, layers, dependencies and what earlier releases promised
    Lint(lint::Arguments),
    /// Play seeded conversations, full of faults, through the loop, compaction and the budget
    Simulate(simulate::Arguments),
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> anyhow::Result<()> {
    let workspace = Workspace::load()?;
    match task {
        Task::Bench(arguments) => bench::run(&workspace, &arguments),
        Task::Demo => demo::run(&workspace),
        Task::Dist(arguments) => dist::run(&workspace, &arguments),
        Task::Interop(arguments) => interop::run(&workspace, &arguments),
        Task::Lint(arguments) => lint::run(&workspace, &arguments),
        Task::Simulate(arguments) => simulate::run(&workspace, &arguments),
    }
}
