//! `agent sandbox`: one command in the sandbox, with no model.

use std::{ffi::OsString, io, time::Duration};

use agent_process::{Command, Error, Exit, Progress};
use agent_runtime::{Builder, Commands, Environment, SetupError};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{args::SandboxArgs, exit, shutdown::Shutdown, stderr};

/// The exit codes of a shell for a program that cannot be started, and for one that is not found.
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(crate) async fn run(args: SandboxArgs) -> Result<u8, SetupError> {
    let options = args.options();
    let shutdown = Shutdown::listen(&options)?;
    let builder = Builder::new(".", Environment::of_process()).options(options);
    let mut commands = builder.commands_with(|sandbox| args.hold_back(sandbox)).await?;
    if let Some(sandbox) = commands.launcher().sandbox() {
        stderr::print(&format!("this host enforces {}. {sandbox}", sandbox.enforcement()));
    }
    let outcome = tokio::select! {
        outcome = set_up_and_run(&mut commands, &args.command) => outcome,
        cause = shutdown.requested() => Ok(cause.exit_code()),
    };
    commands.close().await.iter().for_each(|notice| stderr::print(notice));
    outcome
}

async fn set_up_and_run(commands: &mut Commands, words: &[OsString]) -> Result<u8, SetupError> {
    commands.set_up().await?;
    commands.take_notices().iter().for_each(|notice| stderr::print(notice));
    let (program, arguments) = words.split_first().ok_or_else(|| SetupError::new("sandbox", "it needs a command"))?;
    let command = Command::new(program).args(arguments).inherit_stdin().timeout(Duration::MAX);
    Ok(pass_through(commands, command).await.unwrap_or_else(|error| {
        stderr::print(&error.to_string());
        match error {
            Error::NotFound(_) => NOT_FOUND,
            Error::Start { cause, .. } if cause.kind() == io::ErrorKind::NotFound => NOT_FOUND,
            _ => CANNOT_START,
        }
    }))
}

async fn pass_through(commands: &Commands, command: Command) -> Result<u8, Error> {
    let mut running = commands.launcher().start(command).await?;
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    loop {
        let written = match running.next().await? {
            Progress::Stdout(bytes) => write(&mut stdout, bytes).await,
            Progress::Stderr(bytes) => write(&mut stderr, bytes).await,
            Progress::Finished(Exit::Code(code)) => return Ok(code as u8),
            Progress::Finished(Exit::Signal(number)) => return Ok(exit::of_signal(number as u8)),
            Progress::Finished(_) => return Ok(exit::FAILURE),
        };
        if let Err(error) = written {
            stderr::print(&format!("the command's output cannot be written: {error}"));
            return Ok(exit::FAILURE);
        }
    }
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}
