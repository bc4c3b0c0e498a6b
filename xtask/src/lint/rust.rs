//! rustfmt and clippy, on the main workspace and on that of the fuzz targets.

use std::fs;

use anyhow::Result;

use crate::{exec, workspace::Workspace};

const MANIFESTS: [&str; 2] = ["Cargo.toml", "fuzz/Cargo.toml"];

pub(super) fn format(workspace: &Workspace) -> Result<()> {
    on_each(workspace, "fmt", &["--all", "--check"])
}

pub(super) fn clippy(workspace: &Workspace) -> Result<()> {
    // The fuzz targets keep no lock file, and would otherwise take the newest version of every package.
    fs::copy(workspace.root.join("Cargo.lock"), workspace.root.join("fuzz/Cargo.lock"))?;
    on_each(workspace, "clippy", &["--workspace", "--all-targets", "--all-features", "--", "-Dwarnings"])
}

fn on_each(workspace: &Workspace, subcommand: &str, options: &[&str]) -> Result<()> {
    MANIFESTS.iter().try_for_each(|manifest| {
        let mut cargo = workspace.cargo();
        cargo.env("CARGO_TARGET_DIR", &workspace.target);
        exec::run(cargo.args([subcommand, "--manifest-path", manifest]).args(options))
    })
}
