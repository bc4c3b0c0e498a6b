//! The stand-in for GitHub, which the real `gh` of each job talks to.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{CheckEnv, fixture::Fixture, items, linters::schema_checker, runner::add_program};
use crate::{
    exec, install,
    interop::service::{Service, free_port},
};

const DESCRIPTION_VERSION: &str = "24.0.0";
const DESCRIPTION: &str = "package/generated/api.github.com.json";

pub(super) struct CodeHost {
    state: PathBuf,
    _server: Service,
}

impl CodeHost {
    /// Serves the fixture's repository, to which only a job that may write can push.
    pub(super) fn start(check: &CheckEnv, fixture: &Fixture) -> Result<Self> {
        let (state, port) = (fixture.folder("host")?.join("state.json"), free_port()?);
        fs::write(&state, json!({"permissions": {"maintainer": "write"}, "pulls": {}, "writes": []}).to_string())?;
        let mut python = fixture.scratch.command(schema_checker(check)?.join("python"));
        python.arg(check.workspace.root.join("xtask/interop/pull-requests/github.py")).arg(port.to_string());
        let server = Service::start(python.arg(description(check)?).arg(&fixture.scratch.project).arg(&state), port)?;

        // `gh` speaks plain HTTP to this one host, and the proxy setting brings every request to the stand-in.
        let variables = format!("GH_HOST=github.localhost HTTP_PROXY={0} HTTPS_PROXY={0} GH_TELEMETRY=0", server.url());
        add_program(fixture, "gh", &format!("{variables} exec '{}' \"$@\"", check.programs.join("gh").display()))?;
        add_program(fixture, "pre-receive", r#"echo "${GH_TOKEN:-}" | grep -q contents=write"#)?;
        fs::rename(
            fixture.folder("runner-programs")?.join("pre-receive"),
            fixture.folder("project/.git/hooks")?.join("pre-receive"),
        )?;
        Ok(Self { state, _server: server })
    }

    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut Value) -> T) -> Result<T> {
        let mut state: Value = fs::read_to_string(&self.state)?.parse()?;
        let result = change(&mut state);
        fs::write(&self.state, state.to_string())?;
        Ok(result)
    }

    /// Each `operation` that changed something since the last call, with its `body`.
    pub(super) fn take_writes(&self) -> Result<Vec<Value>> {
        self.edit(|state| items(&std::mem::replace(&mut state["writes"], json!([]))).cloned().collect())
    }
}

/// Only one file is unpacked, since the package also describes every other edition of GitHub.
fn description(check: &CheckEnv) -> Result<PathBuf> {
    let package = format!("@octokit/openapi@{DESCRIPTION_VERSION}");
    let make = |folder: &Path| {
        let downloads = tempfile::tempdir()?;
        let archive =
            exec::read(Command::new("npm").args(["pack", "--loglevel=error", &package]).current_dir(&downloads))?;
        fs::create_dir(folder)?;
        exec::run(
            Command::new("tar")
                .arg("-xf")
                .arg(downloads.path().join(archive.trim()))
                .arg(DESCRIPTION)
                .current_dir(folder),
        )
    };
    Ok(install::once(check.workspace, "github-openapi", &package, make)?.join(DESCRIPTION))
}
