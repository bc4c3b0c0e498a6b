//! `action.yml` and `deploy/`: real validators read them, and their commands run against a scripted API.

mod action;
mod fixture;
mod github;
mod gitlab;
mod kubernetes;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::{exec, install, workspace::Workspace};

const PROGRAMS: [&str; 5] =
    ["actionlint=1.7.12", "etcd=3.4.16", "kubernetes-client=1.34.3", "kubernetes-server=1.34.3", "shellcheck=0.11.0"];

/// What every part of this check needs.
struct CheckEnv<'a> {
    workspace: &'a Workspace,
    agent: &'a Path,
    /// The folder of [`PROGRAMS`].
    programs: PathBuf,
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let check = CheckEnv { workspace, agent, programs: install::conda(workspace, "deploy", &PROGRAMS)? };
    validate(&check)?;
    action::run(&check).context("action.yml")?;
    github::run(&check).context("the GitHub workflow")?;
    gitlab::run(&check).context("the GitLab job")?;
    kubernetes::run(&check).context("the Kubernetes job")
}

fn validate(check: &CheckEnv) -> Result<()> {
    let workflows = check.workspace.files(&[".github/workflows/*", "deploy/github-*"])?;
    let mut actionlint = check.workspace.command(check.programs.join("actionlint"));
    exec::run(actionlint.arg("-shellcheck").arg(check.programs.join("shellcheck")).args(&workflows))?;
    println!("actionlint passes {workflows:?}");

    let checker = install::pip(check.workspace, "check-jsonschema", &["check-jsonschema==0.39.0"])?;
    for (schema, file) in [("vendor.github-actions", "action.yml"), ("vendor.gitlab-ci", "deploy/gitlab-batch.yml")] {
        exec::run(check.workspace.command(checker.join("check-jsonschema")).args(["--builtin-schema", schema, file]))?;
        println!("{file} fits the schema {schema}");
    }

    let toolchain = check.read("rust-toolchain.toml")?;
    let version = toolchain.split('"').nth(1).context("rust-toolchain.toml names no version")?;
    ensure!(
        check.read("deploy/Dockerfile")?.contains(&format!("FROM rust:{version}-")),
        "the Dockerfile's Rust differs"
    );
    Ok(())
}

impl CheckEnv<'_> {
    fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.workspace.root.join(file)).context(file.to_owned())
    }

    /// The first document of a YAML file.
    fn yaml(&self, file: &str) -> Result<Value> {
        Ok(to_json(YamlLoader::load_from_str(&self.read(file)?)?.first().context("no document")?))
    }
}

/// Every scalar becomes a string, as it does in a variable.
fn to_json(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Array(items) => items.iter().map(to_json).collect(),
        Yaml::Hash(map) => map.iter().map(|(key, value)| (text(&to_json(key)).to_owned(), to_json(value))).collect(),
        Yaml::String(text) | Yaml::Real(text) => text.as_str().into(),
        Yaml::Integer(number) => number.to_string().into(),
        Yaml::Boolean(truth) => truth.to_string().into(),
        _ => Value::Null,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
