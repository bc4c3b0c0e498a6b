//! Every static check. All run, even after one has failed.

mod alone;
mod flags;
mod layers;
mod rust;
mod scripts;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::{exec, install, workspace::Workspace};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The checks to run [default: all]
    checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// rustfmt
    Format,
    /// Each crate depends only on the layers below it
    Layers,
    /// cargo-deny's bans, licences and sources (needs micromamba)
    Dependencies,
    /// ruff and mypy (needs python3)
    Python,
    /// Biome and tsc (needs npm)
    Typescript,
    /// clippy on all targets and features, and on the released examples (needs a C++ compiler, for libFuzzer)
    Clippy,
    /// rustdoc
    Docs,
    /// The command line keeps every flag that was released
    Flags,
    /// Each library builds by itself without features, and the pure ones bring no HTTP or TLS
    Alone,
    /// Each crate can be packaged. The packages are neither resolved nor built, which takes minutes
    Package,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let checks = if arguments.checks.is_empty() { Check::value_variants() } else { &arguments.checks };
    let mut failed = Vec::new();
    for &check in checks {
        eprintln!("== lint: {check:?}");
        if let Err(error) = run_one(workspace, check) {
            eprintln!("error: {error:#}");
            failed.push(check);
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {failed:?}");
    Ok(())
}

fn run_one(workspace: &Workspace, check: Check) -> Result<()> {
    let mut cargo = workspace.cargo();
    match check {
        Check::Format => rust::format(workspace),
        Check::Layers => layers::check(&workspace.metadata),
        Check::Dependencies => {
            let tools = install::conda(workspace, "cargo-deny", &["cargo-deny=0.19.0"])?;
            exec::run(cargo.args(["fetch", "--quiet"]))?;
            let arguments = ["--offline", "check", "bans", "licenses", "sources"];
            exec::run(workspace.command(tools.join("cargo-deny")).args(arguments))
        }
        Check::Flags => flags::check(workspace),
        Check::Alone => alone::check(workspace),
        Check::Package => {
            cargo.args(["package", "--workspace", "--exclude=xtask*", "--allow-dirty", "--quiet"]);
            exec::run(cargo.args(["--no-verify", "--exclude-lockfile"]))
        }
        Check::Python => scripts::python(workspace),
        Check::Typescript => scripts::typescript(workspace),
        Check::Clippy => rust::clippy(workspace),
        Check::Docs => exec::run(
            cargo.args(["doc", "--workspace", "--all-features", "--no-deps"]).env("RUSTDOCFLAGS", "-Dwarnings"),
        ),
    }
}
