use std::{ffi::OsString, path::PathBuf, time::Duration};
use tokio_util::sync::CancellationToken;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_OUTPUT_LIMIT: usize = 1 << 20;

/// A program to run, and the bounds to run it under. No shell reads its arguments.
#[derive(Clone, derive_more::Debug)]
// Not the arguments, variables or input, which may hold secrets.
#[debug("Command({program:?})")]
#[must_use]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) cwd: Option<PathBuf>,
    /// Applied in order; `None` removes the variable.
    pub(crate) env: Vec<(OsString, Option<OsString>)>,
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) inherits_stdin: bool,
    pub(crate) timeout: Duration,
    pub(crate) cancel: CancellationToken,
    pub(crate) output_limit: usize,
}

impl Command {
    /// Creates a command. A program name without a slash is looked up in the absolute folders of the child's `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            cwd: None,
            env: Vec::new(),
            stdin: None,
            inherits_stdin: false,
            timeout: DEFAULT_TIMEOUT,
            cancel: CancellationToken::new(),
            output_limit: DEFAULT_OUTPUT_LIMIT,
        }
    }

    /// Adds an argument.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the working folder. The default is this process's own.
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(folder.into()), ..self }
    }

    /// Sets a variable on top of the launcher's.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Sets variables on top of the launcher's.
    pub fn envs(self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        variables.into_iter().fold(self, |command, (name, value)| command.env(name, value))
    }

    /// Withholds one of the launcher's variables.
    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Gives these bytes as input, in place of `/dev/null`. The child need not read them.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(bytes.into()), ..self }
    }

    /// Gives this process's own input, in place of `/dev/null`.
    pub fn inherit_stdin(self) -> Self {
        Self { inherits_stdin: true, ..self }
    }

    /// Ends the command after this long. The default is 2 minutes; `Duration::MAX` is never.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Ends the command when the token is cancelled.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancel: token, ..self }
    }

    /// Sets how many bytes [`Launcher::run`](crate::Launcher::run) keeps of each stream.
    /// The default is 1 MiB.
    pub fn output_limit(self, bytes: usize) -> Self {
        Self { output_limit: bytes, ..self }
    }
}
