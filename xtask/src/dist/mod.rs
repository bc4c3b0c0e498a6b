//! Makes the archives and wheels of a release.

mod cross;
mod function_order;
mod notices;
mod wheel;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{exec, workspace::Workspace};

/// Each value of `agent --generate`, and where the archive holds it: where programs look under a prefix.
const GENERATED: [(&str, &str); 4] = [
    ("man", "share/man/man1/agent.1"),
    ("bash", "share/bash-completion/completions/agent"),
    ("zsh", "share/zsh/site-functions/_agent"),
    ("fish", "share/fish/vendor_completions.d/agent.fish"),
];

const DOCUMENTS: &str = "share/doc/agent";

const LINUX_TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The platforms to build for
    #[arg(long = "target", value_name = "TRIPLE", default_values = LINUX_TARGETS)]
    targets: Vec<String>,
    /// Cargo's profile; dev tries the packing without a long build
    #[arg(long, default_value = "dist")]
    profile: String,
    /// Only run `cargo check` on the workspace, which needs no SDK of the platform
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(workspace: &Workspace, arguments: &Arguments) -> Result<()> {
    let (host, mut generator) = (ask_rustc(workspace, "host-tuple")?, None);
    for target in &arguments.targets {
        if arguments.check {
            cross::check(workspace, target)?;
            continue;
        }
        let agent = build(workspace, target, &arguments.profile, &host)?;
        let generator = match &mut generator {
            Some(known) => known,
            none if runs_on(target, &host) => none.insert(agent.clone()),
            none => none.insert(workspace.build_agent()?),
        };
        pack(workspace, target, &agent, generator)?;
    }
    Ok(())
}

/// The binary that a release has for this machine.
pub(crate) fn build_for_host(workspace: &Workspace) -> Result<PathBuf> {
    let host = ask_rustc(workspace, "host-tuple")?;
    build(workspace, &host, "dist", &host)
}

/// An x86-64 Linux binary that runs here is built twice, to order its functions by a trace of the first.
fn build(workspace: &Workspace, target: &str, profile: &str, host: &str) -> Result<PathBuf> {
    let agent = cross::build(workspace, target, profile, None)?;
    if profile != "dist" || !target.starts_with("x86_64-unknown-linux") || !runs_on(target, host) {
        return Ok(agent);
    }
    cross::build(workspace, target, profile, Some(&function_order::linker_script(workspace, &agent)?))
}

/// `generator` is an `agent` that runs here, for the man page and the completions.
fn pack(workspace: &Workspace, target: &str, agent: &Path, generator: &Path) -> Result<()> {
    let dist = workspace.target.join("archives");
    let name = format!("agent-{}-{target}", env!("CARGO_PKG_VERSION"));
    let folder = dist.join(&name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::copy(agent, place(&folder, "bin/agent")?)?;
    for (what, path) in GENERATED {
        fs::write(place(&folder, path)?, exec::read(workspace.command(generator).args(["--generate", what]))?)?;
    }
    add_documents(workspace, target, &folder.join(DOCUMENTS))?;

    let archive = dist.join(format!("{name}.tar.gz"));
    // When root unpacks an archive, its files keep the owner that it names.
    let owner = if cfg!(target_os = "macos") { ["--uid=0", "--gid=0"] } else { ["--owner=0", "--group=0"] };
    let mut tar = workspace.command("tar");
    // Or macOS adds a file of attributes beside each file.
    tar.env("COPYFILE_DISABLE", "1").args(owner).arg("--numeric-owner");
    exec::run(tar.arg("-czf").arg(&archive).arg("-C").arg(&dist).arg(&name))?;
    println!("{}", archive.display());
    wheel::pack(workspace, target, &folder, &dist)
}

fn add_documents(workspace: &Workspace, target: &str, folder: &Path) -> Result<()> {
    for file in workspace.files(&["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE-*", "docs/"])? {
        fs::copy(workspace.root.join(&file), place(folder, &file)?)?;
    }
    fs::write(place(folder, "THIRD-PARTY-NOTICES.txt")?, notices::of_binary(workspace, target)?)?;
    let of_std = Path::new(&ask_rustc(workspace, "sysroot")?).join("share/doc/rust/COPYRIGHT-library.html");
    fs::copy(&of_std, folder.join("RUST-NOTICES.html")).with_context(|| format!("cannot copy {}", of_std.display()))?;
    Ok(())
}

/// This path under the folder, with its parents made.
fn place(folder: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = folder.join(path);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}

fn ask_rustc(workspace: &Workspace, what: &str) -> Result<String> {
    Ok(exec::read(workspace.command("rustc").args(["--print", what]))?.trim().to_owned())
}

/// A musl binary is static, so it runs beside any C library.
fn runs_on(target: &str, host: &str) -> bool {
    target == host || target.strip_suffix("-musl").is_some_and(|platform| host.starts_with(platform))
}

#[cfg(test)]
mod tests {
    use super::runs_on;

    #[test]
    fn a_binary_runs_only_on_its_own_processor_and_system() {
        assert!(runs_on("aarch64-apple-darwin", "aarch64-apple-darwin"));
        assert!(runs_on("x86_64-unknown-linux-musl", "x86_64-unknown-linux-gnu"));
        assert!(!runs_on("aarch64-unknown-linux-musl", "x86_64-unknown-linux-gnu"));
        assert!(!runs_on("aarch64-unknown-linux-musl", "aarch64-apple-darwin"));
    }
}
