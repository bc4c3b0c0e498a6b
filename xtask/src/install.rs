//! Installs tools under the target folder, once for each list of pinned versions.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{exec, workspace::Workspace};

/// Has `make` fill the folder of this name, unless it has already done so from the same recipe.
pub(crate) fn once(
    workspace: &Workspace,
    name: &str,
    recipe: &str,
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let tools = workspace.target.join("tools");
    let (folder, record) = (tools.join(name), tools.join(format!("{name}.recipe")));
    fs::create_dir_all(&tools)?;
    let lock = File::create(tools.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !folder.exists() || !fs::read_to_string(&record).is_ok_and(|made| made == recipe) {
        eprintln!("Installing {name} in {}", folder.display());
        fs::write(&record, "")?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        make(&folder).with_context(|| format!("cannot install {name}"))?;
        fs::write(&record, recipe)?;
    }
    Ok(folder)
}

/// Packages from conda-forge, each as `name=version`. Gives the folder of their programs. Needs micromamba.
pub(crate) fn conda(workspace: &Workspace, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let make = |folder: &Path| {
        let options = ["create", "--quiet", "--yes", "--channel=conda-forge", "--prefix"];
        exec::run(Command::new("micromamba").args(options).arg(folder).args(packages))
    };
    Ok(once(workspace, name, &packages.join(" "), make)?.join("bin"))
}

/// Python packages, each as `name==version`, in a virtual environment. Gives the folder of its programs.
pub(crate) fn pip(workspace: &Workspace, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let make = |folder: &Path| {
        exec::run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        let options = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
        exec::run(Command::new(folder.join("bin/python")).args(options).args(packages))
    };
    Ok(once(workspace, name, &packages.join(" "), make)?.join("bin"))
}

/// The unpacked source release of a Python package, given as `name==version`.
pub(crate) fn pip_source(workspace: &Workspace, name: &str, package: &str) -> Result<PathBuf> {
    let python = pip(workspace, "pip", &["pip>=24"])?.join("python");
    let only_source = format!("--no-binary={}", package.split('=').next().unwrap_or(package));
    unpacked(workspace, name, package, |folder| {
        let options = ["-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps", &only_source];
        exec::run(Command::new(&python).args(options).arg(package).current_dir(folder))
    })
}

/// The unpacked files of an npm package, given as `name@version`.
pub(crate) fn npm_source(workspace: &Workspace, name: &str, package: &str) -> Result<PathBuf> {
    unpacked(workspace, name, package, |folder| {
        exec::read(Command::new("npm").args(["pack", "--loglevel=error", package]).current_dir(folder)).map(drop)
    })
}

/// `download` puts one archive in the folder that it is given.
fn unpacked(
    workspace: &Workspace,
    name: &str,
    package: &str,
    download: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    once(workspace, name, package, |folder| {
        let downloads = tempfile::tempdir()?;
        download(downloads.path())?;
        let archive = fs::read_dir(&downloads)?.next().context("nothing was downloaded")??.path();
        fs::create_dir(folder)?;
        let options = ["--strip-components=1", "--no-same-owner", "-xf"];
        exec::run(Command::new("tar").args(options).arg(archive).current_dir(folder))
    })
}

/// npm packages, each as `name@version`. Gives the folder of their programs, `node_modules/.bin`.
pub(crate) fn npm(workspace: &Workspace, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let make = |folder: &Path| {
        let options = ["install", "--loglevel=error", "--no-audit", "--no-fund", "--save-exact", "--prefix"];
        exec::run(Command::new("npm").args(options).arg(folder).args(packages))
    };
    Ok(once(workspace, name, &packages.join(" "), make)?.join("node_modules/.bin"))
}

/// The TypeScript compiler.
pub(crate) fn tsc(workspace: &Workspace) -> Result<PathBuf> {
    Ok(npm(workspace, "typescript", &["typescript@7.1.2"])?.join("tsc"))
}

/// A fresh copy of the files of this folder of the repository, below the packages that its `package.json` pins.
/// Optional packages are left out: in the Agent SDK they hold another agent.
pub(crate) fn typescript_project(workspace: &Workspace, folder: &Path) -> Result<PathBuf> {
    let (source, name) = (workspace.root.join(folder), folder.to_string_lossy().replace('/', "-"));
    let manifest = fs::read_to_string(source.join("package.json"))?;
    let make = |packages: &Path| {
        fs::create_dir(packages)?;
        fs::write(packages.join("package.json"), &manifest)?;
        let options = ["install", "--loglevel=error", "--no-audit", "--no-fund", "--omit=optional"];
        exec::run(Command::new("npm").args(options).current_dir(packages))
    };
    let copy = once(workspace, &name, &manifest, make)?.join("project");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir(&copy)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), copy.join(entry.file_name()))?;
        }
    }
    Ok(copy)
}
