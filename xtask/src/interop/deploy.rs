//! `action.yml` and `deploy/`: real validators read them, and their commands run against a scripted API.

mod action;
mod code_host;
mod expression;
mod fixture;
mod github;
mod gitlab;
mod installer;
mod kubernetes;
mod linters;
mod pull_requests;
mod runner;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::{install, workspace::Workspace};

const CLUSTER_PROGRAMS: [&str; 3] = ["etcd=3.4.16", "kubernetes-client=1.34.3", "kubernetes-server=1.34.3"];
const RUNNER_PROGRAMS: [&str; 4] = ["actionlint=1.7.12", "gh=2.102.0", "jq=1.8.2", "shellcheck=0.11.0"];

/// What every part of this check needs.
struct CheckEnv<'a> {
    workspace: &'a Workspace,
    agent: &'a Path,
    /// The folder of the programs that the check installed.
    programs: PathBuf,
}

/// The files that run a batch.
pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let check = CheckEnv { workspace, agent, programs: install::conda(workspace, "deploy", &CLUSTER_PROGRAMS)? };
    check_dockerfile(&check)?;
    github::run(&check).context("the GitHub workflow")?;
    gitlab::run(&check).context("the GitLab job")?;
    kubernetes::run(&check).context("the Kubernetes job")
}

/// The action, and the files that work on pull requests and issues.
pub(super) fn run_pull_requests(workspace: &Workspace, agent: &Path) -> Result<()> {
    let check = CheckEnv { workspace, agent, programs: install::conda(workspace, "runner", &RUNNER_PROGRAMS)? };
    linters::run(&check)?;
    action::run(&check).context("action.yml")?;
    installer::run(&check).context("the action's installer")?;
    pull_requests::run(&check)
}

fn check_dockerfile(check: &CheckEnv) -> Result<()> {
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
