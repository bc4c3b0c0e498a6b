use std::{
    ffi::OsStr,
    path::Path,
    process::{Command, Stdio},
};

use agent_testkit::Server;

use super::{Run, Running};

/// The dummy key that every run is given.
pub(crate) const API_KEY: &str = "sk-ant-dummy-key-for-tests-0123456789";

/// A run of the binary that has not started. Its stdin is null, and its stdout and stderr are captured.
#[must_use]
pub(crate) struct Agent<'a> {
    command: Command,
    server: &'a Server,
    input: Option<Vec<u8>>,
}

impl<'a> Agent<'a> {
    /// Any command that leads to a run of the binary, such as a shell script.
    pub(crate) fn new(mut command: Command, server: &'a Server) -> Self {
        command
            .env("ANTHROPIC_API_KEY", API_KEY)
            .env("ANTHROPIC_BASE_URL", server.url())
            // No credential chain may ask a cloud's metadata address.
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("GCE_METADATA_HOST", server.address().to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self { command, server, input: None }
    }

    pub(crate) fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// `-p PROMPT`
    pub(crate) fn prompt(self, prompt: &str) -> Self {
        self.args(["-p", prompt])
    }

    /// `--output-format json`
    pub(crate) fn json(self) -> Self {
        self.args(["--output-format", "json"])
    }

    /// `--output-format stream-json`
    pub(crate) fn stream_json(self) -> Self {
        self.args(["--output-format", "stream-json"])
    }

    /// `--permission-mode bypassPermissions`
    pub(crate) fn allow_all(self) -> Self {
        self.args(["--permission-mode", "bypassPermissions"])
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub(crate) fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Pipes these bytes in, then closes the pipe.
    pub(crate) fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self.open_stdin() }
    }

    /// Makes stdin a pipe that stays open until [`Running::close_stdin`] or the end of the process.
    pub(crate) fn open_stdin(mut self) -> Self {
        self.command.stdin(Stdio::piped());
        self
    }

    /// Sends stdout elsewhere, such as to a pipe that the test reads slowly or closes.
    pub(crate) fn stdout(mut self, target: impl Into<Stdio>) -> Self {
        self.command.stdout(target);
        self
    }

    /// Sends stderr elsewhere, such as to a terminal.
    pub(crate) fn stderr(mut self, target: impl Into<Stdio>) -> Self {
        self.command.stderr(target);
        self
    }

    pub(crate) fn spawn(mut self) -> Running<'a> {
        Running::new(self.command.spawn().expect("the binary starts"), self.server, self.input)
    }

    /// Runs it to its end.
    #[track_caller]
    pub(crate) fn run(self) -> Run {
        self.spawn().wait()
    }
}
