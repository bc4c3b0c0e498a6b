use crate::{Child, Command, Descendants, Error, Exit};
use std::{os::fd::AsFd, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdout},
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

/// How long output is awaited after the leader's exit, when something else holds the pipes.
const DRAIN: Duration = Duration::from_millis(100);
const READ_SIZE: usize = 64 * 1024;
/// The pause between reads of discarded output, so that a forgotten `yes &` does not take a whole core.
const DISCARD_PAUSE: Duration = Duration::from_millis(2);
const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// What a [`Running`] command did next.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// Bytes from standard output. A character may be split between two pieces.
    Stdout(&'a [u8]),
    /// Bytes from standard error.
    Stderr(&'a [u8]),
    /// The command has ended, and all its output has been returned.
    Finished(Exit),
}

/// A command whose output is read piece by piece. Dropping it before it finishes kills it.
#[derive(derive_more::Debug)]
#[debug("Running({})", self.id())]
pub struct Running {
    child: Child,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    feeder: Option<JoinHandle<()>>,
    cancel: CancellationToken,
    /// The end of the present phase.
    deadline: Instant,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    Alive,
    Stopping(Exit),
    Draining(Exit),
    Done(Exit),
}

impl Running {
    pub(crate) fn new(mut child: Child, command: Command) -> Self {
        let process = child.process();
        let feeder = process.stdin.take().zip(command.stdin).map(|(mut pipe, bytes)| {
            tokio::spawn(async move {
                // A child is free to exit without reading.
                let _ = pipe.write_all(&bytes).await;
            })
        });
        Self {
            stdout: Pipe::new(process.stdout.take()),
            stderr: Pipe::new(process.stderr.take()),
            child,
            feeder,
            cancel: command.cancel,
            deadline: Instant::now() + command.timeout.min(NEVER),
            phase: Phase::Alive,
        }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// A way to tell, also later, whether the command or anything that it started still runs.
    pub fn descendants(&self) -> Descendants {
        self.child.descendants()
    }

    /// Lets the command go on, and gives its standard output if that is still open.
    pub(crate) fn disown(mut self) -> Option<ChildStdout> {
        self.child.disown();
        self.stdout.reader.take().or(self.stdout.unread.take())
    }

    /// Waits for the next piece of output or for the end. The timeout and the cancellation
    /// take effect during this call. Cancel safe.
    pub async fn next(&mut self) -> Result<Progress<'_>, Error> {
        self.stdout.buffer.clear();
        self.stderr.buffer.clear();
        loop {
            if !self.stdout.buffer.is_empty() {
                return Ok(Progress::Stdout(&self.stdout.buffer));
            }
            if !self.stderr.buffer.is_empty() {
                return Ok(Progress::Stderr(&self.stderr.buffer));
            }
            match self.phase {
                Phase::Alive => self.watch().await?,
                Phase::Stopping(exit) => {
                    self.child.stop(Duration::ZERO).await;
                    self.begin_drain(exit);
                }
                Phase::Draining(exit) => self.drain(exit).await,
                Phase::Done(exit) => {
                    if !self.stdout.read_last(self.child.is_kept()) && !self.stderr.read_last(false) {
                        return Ok(Progress::Finished(exit));
                    }
                }
            }
        }
    }

    async fn watch(&mut self) -> Result<(), Error> {
        // The order is random, so that a flood on one pipe starves nothing else.
        tokio::select! {
            () = self.stdout.read() => {}
            () = self.stderr.read() => {}
            exit = self.child.wait() => self.begin_drain(exit?),
            () = self.cancel.cancelled() => self.phase = Phase::Stopping(Exit::Cancelled),
            () = sleep_until(self.deadline) => self.phase = Phase::Stopping(Exit::TimedOut),
        }
        Ok(())
    }

    fn begin_drain(&mut self, exit: Exit) {
        self.deadline = Instant::now() + DRAIN;
        self.phase = Phase::Draining(exit);
    }

    async fn drain(&mut self, exit: Exit) {
        if self.stdout.reader.is_none() && self.stderr.reader.is_none() {
            self.phase = Phase::Done(exit);
            return;
        }
        tokio::select! {
            () = self.stdout.read() => {}
            () = self.stderr.read() => {}
            () = sleep_until(self.deadline) => self.phase = Phase::Done(exit),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(feeder) = &self.feeder {
            feeder.abort();
        }
    }
}

struct Pipe<R> {
    /// `None` once closed.
    reader: Option<R>,
    buffer: Vec<u8>,
    /// The pipe of a finished command, if it is to be handed on.
    unread: Option<R>,
}

impl<R: AsyncRead + AsFd + Unpin + Send + 'static> Pipe<R> {
    fn new(reader: Option<R>) -> Self {
        Self { reader, buffer: Vec::with_capacity(READ_SIZE), unread: None }
    }

    /// Fills the buffer or notes the end. Never returns once closed.
    async fn read(&mut self) {
        let Some(reader) = &mut self.reader else {
            return std::future::pending().await;
        };
        if !matches!(reader.read_buf(&mut self.buffer).await, Ok(1..)) {
            self.reader = None;
        }
    }

    /// Reads what is in the pipe now, so that a slow caller loses nothing to the drain's deadline. Later output is read
    /// and discarded, so that its writers neither block nor get SIGPIPE.
    fn read_last(&mut self, keeps_pipe: bool) -> bool {
        let Some(reader) = self.reader.take() else {
            return false;
        };
        let waiting = rustix::io::ioctl_fionread(&reader).unwrap_or(0);
        self.buffer.resize(waiting as usize, 0);
        let count = rustix::io::read(&reader, &mut self.buffer[..]).unwrap_or(0);
        self.buffer.truncate(count);
        if keeps_pipe {
            self.unread = Some(reader);
        } else {
            tokio::spawn(discard(reader));
        }
        count > 0
    }
}

async fn discard(mut reader: impl AsyncRead + Unpin) {
    let mut buffer = Vec::with_capacity(READ_SIZE);
    while let Ok(1..) = reader.read_buf(&mut buffer).await {
        buffer.clear();
        sleep(DISCARD_PAUSE).await;
    }
}
