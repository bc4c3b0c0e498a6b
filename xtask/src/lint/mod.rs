//! Every static check. All run, even after one has failed.

mod alone;
mod layers;
mod rust;
mod scripts;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::{
    exec, install,
    snapshots::{self, Snapshots},
    workspace::Workspace,
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The checks to run [default: all]
    checks: Vec<Check>,
    /// Have api, flags and json accept what they find, and write it to xtask/snapshots
    #[arg(long)]
    rewrite: bool,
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
    /// clippy on all targets and features (needs a C++ compiler, for libFuzzer)
    Clippy,
    /// rustdoc
    Docs,
    /// The libraries' public items and features match their snapshots
    Api,
    /// The command line matches its snapshot
    Flags,
    /// The JSON that the binary prints and stores matches its snapshots
    Json,
    /// Each library builds by itself without features, and the pure ones bring no HTTP or TLS
    Alone,
    /// Each crate can be packaged. The packages are not built, which takes minutes
    Package,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let checks = if arguments.checks.is_empty() { Check::value_variants() } else { &arguments.checks };
    let snapshots = Snapshots::new(workspace, arguments.rewrite);
    let mut failed = Vec::new();
    for &check in checks {
        eprintln!("== lint: {check:?}");
        if let Err(error) = run_one(workspace, &snapshots, check) {
            eprintln!("error: {error:#}");
            failed.push(check);
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {failed:?}");
    Ok(())
}

fn run_one(workspace: &Workspace, snapshots: &Snapshots, check: Check) -> Result<()> {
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
        Check::Api => snapshots::api::check(workspace, snapshots),
        Check::Flags => snapshots::flags(workspace, snapshots),
        Check::Json => snapshots::json::check(workspace, snapshots),
        Check::Alone => alone::check(workspace),
        Check::Package => exec::run(cargo.args(["package", "--workspace", "--no-verify", "--allow-dirty", "--quiet"])),
        Check::Python => scripts::python(workspace),
        Check::Typescript => scripts::typescript(workspace),
        Check::Clippy => rust::clippy(workspace),
        Check::Docs => exec::run(
            cargo.args(["doc", "--workspace", "--all-features", "--no-deps"]).env("RUSTDOCFLAGS", "-Dwarnings"),
        ),
    }
}
