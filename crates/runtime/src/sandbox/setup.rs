//! `--setup`: the caller's commands that prepare the workspace.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use agent_core::Secrets;
use agent_process::{Capture, Error, Exit, Launcher, Progress, Sandbox};
use agent_transport::Client;

use super::proxy::Proxy;
use crate::{
    Provider, SetupError,
    error::{ResultExt, reject_if},
    secrets,
    sources::Sources,
};

const FLAG: &str = "--setup";
/// The longest that each command runs.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How much of a failed command's output the error holds: its start and its end.
const OUTPUT_BYTES: usize = 4_000;

pub(crate) struct SetupConfig {
    commands: Vec<String>,
    root: PathBuf,
    /// Its own, so that what the commands leave running can be ended.
    launcher: Launcher,
    secrets: Secrets,
}

impl SetupConfig {
    /// `None` if there is nothing to run. The commands get no credential of these providers, whatever `--pass-env` says.
    pub(crate) fn resolve(sources: &Sources, providers: &[Provider]) -> Result<Option<Self>, SetupError> {
        let options = &sources.options;
        reject_if(options.setup.iter().any(|command| command.trim().is_empty()), FLAG, "the command is blank")?;
        Ok((!options.setup.is_empty()).then(|| Self {
            commands: options.setup.clone(),
            root: sources.paths.root.clone(),
            launcher: secrets::launcher_without_credentials(&sources.environment, providers, &[]),
            secrets: sources.secrets.clone(),
        }))
    }

    /// Runs the commands in order, and stops at the first that fails. Returns notices for the user.
    pub(super) async fn run(
        &self,
        sandbox: Option<Sandbox>,
        client: &Client,
        deadline: Option<Instant>,
    ) -> Result<Vec<String>, SetupError> {
        let _proxy = Proxy::serve(sandbox.as_ref(), client).context(FLAG)?;
        let launcher = sandbox.map_or_else(|| self.launcher.clone(), |sandbox| self.launcher.sandboxed(sandbox));
        let outcome = self.run_each(&launcher, deadline).await;
        launcher.shutdown().await;
        outcome.map(|()| launcher.shutdown_notices().iter().map(|notice| format!("{FLAG}: {notice}")).collect())
    }

    async fn run_each(&self, launcher: &Launcher, deadline: Option<Instant>) -> Result<(), SetupError> {
        for script in &self.commands {
            let watch = launcher.sandbox().map(Sandbox::watch);
            let left = deadline.map_or(TIMEOUT, |deadline| deadline.saturating_duration_since(Instant::now()));
            let (exit, output) = self.run_one(launcher, script, left.min(TIMEOUT)).await.context(FLAG)?;
            if !exit.success() {
                let notes = watch.iter().flat_map(|watch| watch.notes(false, &output));
                let problem = format!("`{script}` {exit}.\n{}", output.trim_end());
                let problem = notes.fold(problem, |text, note| format!("{text}\n[{note}]"));
                return Err(SetupError::new(FLAG, self.secrets.mask(problem.trim_end())));
            }
        }
        Ok(())
    }

    async fn run_one(&self, launcher: &Launcher, script: &str, timeout: Duration) -> Result<(Exit, String), Error> {
        let command = launcher.script(format!("exec 2>&1; {script}"));
        let mut running = launcher.start(command.current_dir(&self.root).timeout(timeout)).await?;
        // Masked before it is cut, or the cut could leave a part of a secret.
        let (mut output, mut masked) = (Capture::new(OUTPUT_BYTES), self.secrets.stream());
        loop {
            match running.next().await? {
                Progress::Stdout(bytes) | Progress::Stderr(bytes) => output.push(&masked.push(bytes)),
                Progress::Finished(exit) => {
                    output.push(&masked.finish());
                    return Ok((exit, output.text()));
                }
            }
        }
    }
}
