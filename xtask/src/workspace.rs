use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::exec;

/// The repository, as cargo sees it.
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    /// The output of `cargo metadata --no-deps`.
    pub(crate) metadata: Value,
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes xtask in these. ring's build script watches them, so it and all above it would be rebuilt.
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_xtask)) {
        command.env_remove(name);
    }
    command
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let metadata: Value = exec::read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?.parse()?;
        let folder = |key| metadata[key].as_str().map(PathBuf::from).context("cargo's metadata lacks a folder");
        Ok(Self { root: folder("workspace_root")?, target: folder("target_directory")?, metadata })
    }

    /// A program that runs in the repository's root, with this process's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        command
    }

    pub(crate) fn cargo(&self) -> Command {
        let mut command = cargo();
        command.current_dir(&self.root);
        command
    }

    /// Builds the `agent` binary, and gives its path.
    pub(crate) fn build_agent(&self) -> Result<PathBuf> {
        self.build("agent-cli", &[])
    }

    /// Builds a package's binary with these options of cargo's, and gives its path.
    pub(crate) fn build(&self, package: &str, options: &[String]) -> Result<PathBuf> {
        let arguments = ["build", "--package", package, "--message-format=json-render-diagnostics"];
        let messages = exec::read(self.cargo().args(arguments).args(options))?;
        let executable = |line: &str| line.parse::<Value>().ok()?["executable"].as_str().map(PathBuf::from);
        messages.lines().rev().find_map(executable).context("cargo built no binary")
    }

    /// The names of the published packages that have a library.
    pub(crate) fn libraries(&self) -> BTreeSet<&str> {
        let is_library = |package: &&Value| {
            let mut targets = package["targets"].as_array().into_iter().flatten();
            package["publish"].is_null() && targets.any(|target| target["kind"][0] == "lib")
        };
        let packages = self.metadata["packages"].as_array().into_iter().flatten();
        packages.filter(is_library).filter_map(|package| package["name"].as_str()).collect()
    }

    /// The name and version of this package and of each that it needs, by `cargo tree` with these options.
    pub(crate) fn packages_under(&self, package: &str, options: &[&str]) -> Result<BTreeSet<(String, String)>> {
        let arguments = ["tree", "--locked", "--prefix=none", "--color=never", "--package", package];
        let tree = exec::read(self.cargo().args(arguments).args(options))?;
        let name_and_version = |line: &str| {
            let (name, rest) = line.split_once(" v")?;
            Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
        };
        Ok(tree.lines().filter_map(name_and_version).collect())
    }

    /// The files that match these git patterns and are not ignored, relative to the root.
    pub(crate) fn files(&self, patterns: &[&str]) -> Result<Vec<PathBuf>> {
        let arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
        let list = exec::read(self.command("git").args(arguments).args(patterns))?;
        Ok(list
            .split_terminator('\0')
            .map(Path::new)
            .filter(|file| self.root.join(file).exists())
            .map(From::from)
            .collect())
    }
}
