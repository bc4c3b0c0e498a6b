//! Runs one hook and reports on it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use agent_core::{
    EventKind, Id, Scope,
    event::{HookReport, HookRun},
};
use agent_process::{Capture, Command, Error, Exit, Launcher, Progress};
use futures_util::future::join_all;
use serde_json::Value;

use crate::{
    EnvFiles, HookCallback,
    hook::{Action, Hook},
    response::HookResponse,
};

/// The most that is kept of each output stream. It leaves room for a replaced tool input or output.
const MAX_OUTPUT: usize = 4 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";

/// What all the hooks that run for one event share.
pub(crate) struct Invocation {
    pub(crate) launcher: Launcher,
    pub(crate) scope: Scope,
    /// Where hooks start, unless they belong to another project.
    pub(crate) root: PathBuf,
    /// Set if the hooks may write variables to `CLAUDE_ENV_FILE`.
    pub(crate) env_files: Option<EnvFiles>,
    pub(crate) name: String,
    pub(crate) input: Value,
}

impl Invocation {
    /// Runs these hooks together. Their variables are then exported in the hooks' order.
    pub(crate) async fn run_all(&self, mut hooks: Vec<Hook>) -> Vec<HookResponse> {
        let Some(env_files) = &self.env_files else { return join_all(hooks.iter().map(|hook| self.run(hook))).await };
        let temp = self.launcher.variable("TMPDIR").map(Path::new).filter(|folder| folder.is_dir());
        let mut files = Vec::new();
        for hook in hooks.iter_mut().filter(|hook| matches!(hook.action, Action::Command { .. })) {
            files.push(EnvFiles::open(hook, temp.unwrap_or(Path::new("/tmp"))).await);
        }
        let responses = join_all(hooks.iter().map(|hook| self.run(hook))).await;
        for file in files {
            env_files.close(file, &self.scope).await;
        }
        responses
    }

    async fn run(&self, hook: &Hook) -> HookResponse {
        let events = &self.scope.events;
        let run = HookRun::new(Id::random(), hook.point, self.name.clone());
        events.emit(EventKind::HookStarted(run.clone())).await;
        let mut report = match &hook.action {
            Action::Command { command, args } => self.command(hook, &run, command, args.as_deref()).await,
            Action::Callback(callback) => self.callback(hook, callback.as_ref()).await,
        };
        let response = HookResponse::of(hook, &report, &self.scope.secrets);
        report.failure.clone_from(&response.failure);
        events.emit(EventKind::HookFinished(run, report)).await;
        for notice in response.message.iter().chain(&response.failure) {
            events.notice(notice).await;
        }
        response
    }

    /// The folder in which a hook starts. It is not the shell's, so that a `cd` cannot swap or lose the hook's script.
    fn folder<'a>(&'a self, hook: &'a Hook) -> &'a Path {
        hook.project.as_ref().map_or(&self.root, |project| &project.folder)
    }

    fn variables(&self, hook: &Hook) -> Vec<(String, OsString)> {
        let project = (PROJECT_VARIABLE.to_owned(), self.folder(hook).into());
        [project].into_iter().chain(hook.variables.iter().cloned()).collect()
    }

    async fn callback(&self, hook: &Hook, callback: &dyn HookCallback) -> HookReport {
        match tokio::time::timeout(hook.timeout, callback.call(self.input.clone())).await {
            Ok(Ok(Value::Null)) => HookReport::default(),
            Ok(Ok(response @ Value::Object(_))) => report_of(response.to_string(), String::new()),
            Ok(Ok(other)) => {
                let mut report = failed("gave an answer that is not an object".to_owned());
                report.stdout = other.to_string();
                report
            }
            Ok(Err(cause)) => failed(format!("failed: {cause}")),
            Err(_) => failed(timed_out(hook)),
        }
    }

    async fn command(&self, hook: &Hook, run: &HookRun, command: &str, args: Option<&[String]>) -> HookReport {
        let output = match args {
            Some(args) => {
                let variables = self.variables(hook);
                let expand = |text: &str| expanded(text, &variables);
                self.launch(hook, run, Command::new(expand(command)).args(args.iter().map(|arg| expand(arg)))).await
            }
            None => self.launch(hook, run, self.launcher.script(command)).await,
        };
        let (exit, stdout, stderr) = match output {
            Ok(output) => output,
            Err(error) => return failed(format!("did not run: {error}")),
        };
        let text = stdout.text();
        let failure = match exit {
            Exit::Code(0) if stdout.omitted() > 0 && text.trim_start().starts_with('{') => {
                Some(format!("printed more than {} MiB of JSON", MAX_OUTPUT >> 20))
            }
            Exit::Code(0 | 2) => None,
            Exit::TimedOut => Some(timed_out(hook)),
            _ => Some(exit.to_string()),
        };
        let mut report = report_of(text, stderr.text());
        (report.exit_code, report.failure) = (exit.code(), failure);
        report
    }

    async fn launch(&self, hook: &Hook, run: &HookRun, command: Command) -> Result<(Exit, Capture, Capture), Error> {
        let mut scope = self.scope.clone();
        scope.enter_span(run.id);
        let command = command
            .current_dir(self.folder(hook))
            .envs(scope.child_variables())
            .envs(self.variables(hook))
            .stdin(format!("{}\n", self.input))
            .timeout(hook.timeout);
        let mut running = self.launcher.start(command).await?;
        let (mut stdout, mut stderr) = (Capture::new(MAX_OUTPUT), Capture::new(MAX_OUTPUT));
        let mut reported = Instant::now();
        loop {
            match running.next().await? {
                Progress::Stdout(bytes) => stdout.push(bytes),
                Progress::Stderr(bytes) => stderr.push(bytes),
                Progress::Finished(exit) => return Ok((exit, stdout, stderr)),
            }
            if reported.elapsed() >= PROGRESS_INTERVAL {
                let report = report_of(whole_lines(&stdout), whole_lines(&stderr));
                self.scope.events.emit(EventKind::HookProgress(run.clone(), report)).await;
                reported = Instant::now();
            }
        }
    }
}

/// The output so far, without an unfinished last line, which could end in half a secret that masking would miss.
fn whole_lines(output: &Capture) -> String {
    let mut text = output.text();
    text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
    text
}

fn failed(cause: String) -> HookReport {
    let mut report = HookReport::default();
    report.failure = Some(cause);
    report
}

fn report_of(stdout: String, stderr: String) -> HookReport {
    let mut report = HookReport::default();
    (report.stdout, report.stderr) = (stdout, stderr);
    report
}

fn timed_out(hook: &Hook) -> String {
    format!("timed out after {} s", hook.timeout.as_secs_f64())
}

/// Replaces `${NAME}` for each of these variables, for a command that no shell will expand.
fn expanded(text: &str, variables: &[(String, OsString)]) -> OsString {
    let Some(((name, value), others)) = variables.split_first() else { return text.into() };
    let pieces: Vec<_> = text.split(&format!("${{{name}}}")).map(|piece| expanded(piece, others)).collect();
    pieces.join(value.as_os_str())
}
