//! Builds for another platform, with Zig as the C compiler and the linker.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{exec, install, workspace::Workspace};

/// That of CentOS 7, and the oldest that Rust supports.
pub(super) const OLDEST_GLIBC: &str = "2.17";
const ZIG: [&str; 2] = ["cargo-zigbuild==0.24.1", "ziglang==0.15.2"];
/// The newest Rust for which conda-forge has the standard libraries of both arm64 Linux and macOS.
const CONDA_RUST: &str = "1.94.0";

/// Gives the path of the binary.
pub(super) fn build(
    workspace: &Workspace,
    target: &str,
    profile: &str,
    linker_script: Option<&Path>,
) -> Result<PathBuf> {
    let mut cargo = if target.contains("darwin") {
        // Linking needs Apple's SDK, so this must be a Mac.
        let mut cargo = workspace.cargo();
        cargo.args(["rustc", "--target", target]);
        cargo
    } else {
        zig(workspace, "rustc", target)?
    };
    cargo.args(["--locked", "--package=agent-cli", "--bin=agent", "--profile", profile, "--"]);
    // Asked to strip debug information, Zig strips the symbols too.
    cargo.args((!target.contains("darwin")).then_some("-Cstrip=none"));
    exec::run(cargo.args(linker_script.map(|script| format!("-Clink-arg=-T{}", script.display()))))?;
    Ok(workspace.target.join(target).join(if profile == "dev" { "debug" } else { profile }).join("agent"))
}

pub(super) fn check(workspace: &Workspace, target: &str) -> Result<()> {
    exec::run(zig(workspace, "check", target)?.args(["--locked", "--workspace"]))
}

fn zig(workspace: &Workspace, subcommand: &str, target: &str) -> Result<Command> {
    let mut folders = vec![install::pip(workspace, "zig", &ZIG)?];
    let mut cargo = workspace.command(folders[0].join("cargo-zigbuild"));
    let glibc = if target.ends_with("-gnu") { format!(".{OLDEST_GLIBC}") } else { String::new() };
    cargo.args([subcommand, &format!("--target={target}{glibc}")]).env("CARGO_TARGET_DIR", &workspace.target);
    if !has_standard_library(workspace, target)? {
        let packages = [format!("rust={CONDA_RUST}"), format!("rust-std-{target}={CONDA_RUST}")];
        let rust = install::conda(workspace, &format!("rust-{target}"), &[&packages[0], &packages[1]])?;
        cargo.env("CARGO", rust.join("cargo")).env("RUSTC", rust.join("rustc")).arg("--ignore-rust-version");
        // Build scripts are compiled too, and would replace those of the usual toolchain.
        cargo.env("CARGO_BUILD_BUILD_DIR", workspace.target.join(format!("rust-{CONDA_RUST}")));
        cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc");
    }
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    cargo.env("PATH", env::join_paths(folders)?);
    Ok(cargo)
}

fn has_standard_library(workspace: &Workspace, target: &str) -> Result<bool> {
    let folder = exec::read(workspace.command("rustc").args(["--print", "target-libdir", "--target", target]))?;
    Ok(PathBuf::from(folder.trim()).exists())
}
