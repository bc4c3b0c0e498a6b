//! Linters and schemas read the workflows, the action and the GitLab jobs.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};

use super::{CheckEnv, entries, items, runner::THIS_ACTION, text};
use crate::{exec, install};

/// The folder of `check-jsonschema`, and of a Python that has `jsonschema`.
pub(super) fn schema_checker(check: &CheckEnv) -> Result<PathBuf> {
    install::pip(check.workspace, "check-jsonschema", &["check-jsonschema==0.39.0"])
}

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let (copy, mut workflows) = (tempfile::tempdir()?, Vec::new());
    fs::create_dir_all(copy.path().join(".github/workflows"))?;
    fs::write(copy.path().join("action.yml"), check.read("action.yml")?)?;
    for file in check.workspace.files(&["deploy/github-*"])? {
        let name = file.to_string_lossy();
        check_separation(check, &name)?;
        let target = copy.path().join(".github/workflows").join(file.file_name().unwrap_or_default());
        fs::write(&target, check.read(&name)?.replace(THIS_ACTION, &format!("example/agent@{}", "1".repeat(40))))?;
        workflows.push(target);
    }
    let mut actionlint = check.workspace.command(check.programs.join("actionlint"));
    actionlint.arg("-shellcheck").arg(check.programs.join("shellcheck"));
    exec::run(actionlint.args(&workflows).args(check.workspace.files(&[".github/workflows/*"])?))?;
    let zizmor = install::pip(check.workspace, "zizmor", &["zizmor==1.32.0"])?.join("zizmor");
    exec::run(check.workspace.command(zizmor).args(["--offline", "--quiet", "--strict-collection"]).arg(copy.path()))?;
    shellcheck_action(check)?;

    let schemas = [("vendor.github-actions", "action.yml"), ("vendor.gitlab-ci", "deploy/gitlab-*")];
    for (schema, files) in schemas {
        let mut checker = check.workspace.command(schema_checker(check)?.join("check-jsonschema"));
        exec::run(checker.args(["--builtin-schema", schema]).args(check.workspace.files(&[files])?))?;
    }
    println!(
        "actionlint, zizmor, ShellCheck and the schemas pass {} workflows, the action and the GitLab jobs",
        workflows.len()
    );
    Ok(())
}

/// No job that can write has a secret or installs the agent.
fn check_separation(check: &CheckEnv, file: &str) -> Result<()> {
    let workflow = check.yaml(file)?;
    ensure!(
        workflow["permissions"].is_object() && !workflow["env"].to_string().contains("secrets."),
        "{file} is too open"
    );
    for (name, job) in entries(&workflow["jobs"]) {
        let can_write =
            entries(job.get("permissions").unwrap_or(&workflow["permissions"])).any(|(_, it)| it == "write");
        let has_model = ["secrets.", THIS_ACTION].iter().any(|sign| job.to_string().contains(sign));
        ensure!(!(can_write && has_model), "the job {name} of {file} can write and can run a model");
    }
    Ok(())
}

/// actionlint does not look into an action's own scripts.
fn shellcheck_action(check: &CheckEnv) -> Result<()> {
    let (action, folder) = (check.yaml("action.yml")?, tempfile::tempdir()?);
    let mut shellcheck = check.workspace.command(check.programs.join("shellcheck"));
    for (index, step) in items(&action["runs"]["steps"]).enumerate() {
        let script = folder.path().join(format!("step-{index}"));
        fs::write(&script, text(&step["run"]))?;
        shellcheck.arg(script);
    }
    exec::run(shellcheck.args(["--shell=bash", "deploy/install.sh"]))
}
