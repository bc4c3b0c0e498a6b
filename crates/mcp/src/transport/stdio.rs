//! A server that is a child process.

use std::{collections::BTreeMap, path::Path, time::Duration};

use agent_core::{CancellationToken, Secrets};
use agent_process::{Capture, Child, Command, Exit};
use rmcp::{
    RoleClient,
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::MAX_MESSAGE_BYTES;
use crate::{builder::ServerContext, error::Failure};

/// Time to exit at the end of input, before any signal.
const EXIT_GRACE: Duration = Duration::from_millis(500);
/// Time to read what a process wrote last. Its pipes may stay open in a process that it started.
const DRAIN: Duration = Duration::from_millis(250);
const STDERR_BYTES: usize = 1_000;

pub(crate) struct Process {
    child: Child,
    stderr: JoinHandle<Capture>,
    stop_reading: CancellationToken,
}

pub(super) async fn spawn(
    program: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
    folder: Option<&Path>,
    context: &ServerContext,
) -> Result<(Process, impl Transport<RoleClient> + use<>), Failure> {
    let command = context.prepare(Command::new(program).args(args), folder);
    let (child, pipes) = context.launcher.spawn(command.envs(env)).await.map_err(Failure::other)?;
    let stop_reading = CancellationToken::new();
    let stderr = tokio::spawn(capture_stderr(pipes.stderr, context.secrets.clone(), stop_reading.clone()));
    let transport = AsyncRwTransport::new(pipes.stdout, pipes.stdin).with_max_line_length(MAX_MESSAGE_BYTES);
    Ok((Process { child, stderr, stop_reading }, transport))
}

async fn capture_stderr(mut stderr: impl AsyncRead + Unpin, secrets: Secrets, stop: CancellationToken) -> Capture {
    let (mut kept, mut masked, mut buffer) = (Capture::new(STDERR_BYTES), secrets.stream(), vec![0; 16 * 1024]);
    while let Some(Ok(count @ 1..)) = stop.run_until_cancelled(stderr.read(&mut buffer)).await {
        kept.push(&masked.push(&buffer[..count]));
        tokio::task::yield_now().await;
    }
    kept.push(&masked.finish());
    kept
}

impl Process {
    /// Returns once the process has exited and its last answer has had time to arrive.
    pub(crate) async fn exited(&mut self) {
        let _ = self.child.wait().await;
        sleep(DRAIN).await;
    }

    /// Ends the process and all that it started.
    pub(crate) async fn end(mut self) -> ExitReport {
        let exit = timeout(EXIT_GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        self.child.stop(Duration::ZERO).await;
        let stderr = match timeout(DRAIN, &mut self.stderr).await {
            Ok(stderr) => stderr,
            Err(_) => {
                self.stop_reading.cancel();
                self.stderr.await
            }
        };
        ExitReport { exit, stderr: stderr.map(|kept| kept.text().trim().to_owned()).unwrap_or_default() }
    }
}

/// How a server's process ended.
pub(crate) struct ExitReport {
    /// The exit status, if the process exited by itself.
    pub exit: Option<Exit>,
    pub stderr: String,
}
