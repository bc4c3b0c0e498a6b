//! Checks of the source that is not Rust. A language with no files needs no tools.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::{exec, install, workspace::Workspace};

pub(super) fn python(workspace: &Workspace) -> Result<()> {
    let files = workspace.files(&["*.py"])?;
    if files.is_empty() {
        return Ok(());
    }
    let tools = install::pip(workspace, "python-lint", &["ruff==0.17.8", "mypy==2.5.0"])?;
    for arguments in [["format", "--check"], ["check", "--select=E,F,W,I,B,UP,SIM"]] {
        let mut ruff = workspace.command(tools.join("ruff"));
        exec::run(ruff.args(arguments).args(["--no-cache", "--line-length=120"]).args(&files))?;
    }
    // One at a time, since scripts in different folders may share a name. What they import is not installed here.
    for file in files {
        let mut mypy = workspace.command(tools.join("mypy"));
        mypy.env("MYPY_CACHE_DIR", workspace.target.join("mypy"));
        exec::run(mypy.args(["--strict", "--ignore-missing-imports", "--allow-untyped-decorators"]).arg(file))?;
    }
    Ok(())
}

pub(super) fn typescript(workspace: &Workspace) -> Result<()> {
    let files = workspace.files(&["*.ts", "*.mts", "*.js", "*.mjs", "*.cjs"])?;
    if files.is_empty() {
        return Ok(());
    }
    let tools = install::npm(workspace, "typescript-lint", &["@biomejs/biome@2.6.11"])?;
    let arguments = ["check", "--error-on-warnings", "--indent-style=space", "--line-width=120"];
    exec::run(workspace.command(tools.join("biome")).args(arguments).args(&files))?;

    let projects = workspace.files(&["*tsconfig.json"])?;
    for file in workspace.files(&["*.ts", "*.mts"])? {
        let covers = |project: &Path| project.parent().is_some_and(|folder| file.starts_with(folder));
        ensure!(projects.iter().any(|project| covers(project)), "no tsconfig.json covers {}", file.display());
    }
    projects.iter().filter_map(|project| project.parent()).try_for_each(|folder| {
        let project = install::typescript_project(workspace, folder)?;
        exec::run(workspace.command(install::tsc(workspace)?).args(["--noEmit", "--strict", "--project"]).arg(project))
    })
}
