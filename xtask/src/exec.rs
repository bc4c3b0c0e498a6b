//! Runs programs, each under a time limit.

use std::{
    fmt, fs,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Enough for a cold build or a large download on a slow machine.
const TIME_LIMIT: Duration = Duration::from_secs(45 * 60);

/// What a program printed, and how it ended. It displays as all of that.
pub(crate) struct Output {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    pub(crate) fn json_lines(&self) -> Result<Vec<Value>> {
        let lines = self.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        lines.with_context(|| format!("stdout is not JSON lines: {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// Runs it with its output on the terminal, and fails unless it succeeds.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = finish(command)?;
    ensure!(status.success(), "`{}` failed: {status}", describe(command));
    Ok(())
}

/// [`run`], but gives its stdout.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let stdout = NamedTempFile::new()?;
    run(command.stdout(stdout.reopen()?))?;
    text(&stdout)
}

/// Gives its output however it ends.
pub(crate) fn capture(command: &mut Command) -> Result<Output> {
    // Files, since a process that it leaves behind could hold a pipe open.
    let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
    let status = finish(command.stdout(stdout.reopen()?).stderr(stderr.reopen()?))?;
    Ok(Output { status, stdout: text(&stdout)?, stderr: text(&stderr)? })
}

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    let child = command.stdin(Stdio::null()).spawn();
    child.with_context(|| format!("cannot start `{}`: is it installed and on PATH?", command.get_program().display()))
}

/// Asks `probe` until it gives something or fails. `None` once the limit has passed.
pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let found = probe()?;
        if found.is_some() || start.elapsed() > limit {
            return Ok(found);
        }
        thread::sleep(Duration::from_millis(20));
    }
}

fn finish(command: &mut Command) -> Result<ExitStatus> {
    let mut child = spawn(command)?;
    let Some(status) = poll(TIME_LIMIT, || Ok(child.try_wait()?))? else {
        child.kill()?;
        child.wait()?;
        bail!("`{}` was killed after {TIME_LIMIT:?}", describe(command));
    };
    Ok(status)
}

fn text(file: &NamedTempFile) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
