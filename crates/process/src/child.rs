use crate::{
    Descendants, Error, Exit,
    registry::{self, ProcessRegistry, Tag},
};
use rustix::process::{Pid, Signal};
use std::{sync::Arc, time::Duration};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    task::spawn_blocking,
    time::timeout,
};

/// Time to remove lock files and the like, between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_millis(250);
/// A process in uninterruptible sleep outlasts SIGKILL; nobody waits for it longer than this.
const KILL_WAIT: Duration = Duration::from_millis(500);

/// Our ends of a server's standard streams. Keep reading both outputs, or the server will block.
#[derive(Debug)]
pub struct Pipes {
    /// The server's input. Dropping it is how most servers are asked to exit.
    pub stdin: ChildStdin,
    /// The server's output.
    pub stdout: ChildStdout,
    /// The server's error output.
    pub stderr: ChildStderr,
}

/// A live process. Dropping it kills the process and those that it started.
#[derive(derive_more::Debug)]
#[debug("Child({})", self.id())]
pub struct Child {
    process: tokio::process::Child,
    group: Pid,
    tag: Tag,
    registry: Arc<ProcessRegistry>,
    exit: Option<Exit>,
}

impl Child {
    pub(crate) fn new(process: tokio::process::Child, tag: Tag, registry: Arc<ProcessRegistry>) -> Self {
        let group = process
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()))
            .expect("a child has an id until it is waited for");
        tag.mark(group);
        if registry.keeps {
            crate::guard::exempt(group);
        }
        registry.add(group);
        Self { process, group, tag, registry, exit: None }
    }

    pub(crate) fn process(&mut self) -> &mut tokio::process::Child {
        &mut self.process
    }

    /// Kills a process that has no children, without the search of `/proc` for them.
    pub(crate) fn kill_idle(mut self) {
        // Failure means that it is gone.
        let _ = self.process.start_kill();
        self.exit = Some(Exit::Signal(Signal::KILL.as_raw()));
        self.registry.leader_exited(self.group, self.tag);
    }

    pub(crate) fn descendants(&self) -> Descendants {
        Descendants { registry: self.registry.clone(), group: self.group, tag: self.tag }
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.registry.keeps
    }

    /// Lets the process go on when this is dropped.
    pub(crate) fn disown(&mut self) {
        self.exit.get_or_insert(Exit::Code(0));
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.group.as_raw_pid().cast_unsigned()
    }

    /// Waits until the process exits, however long that takes. Cancel safe.
    pub async fn wait(&mut self) -> Result<Exit, Error> {
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        let exit = Exit::from_status(self.process.wait().await.map_err(Error::Wait)?);
        self.exit = Some(exit);
        self.registry.leader_exited(self.group, self.tag);
        Ok(exit)
    }

    /// Gives the process `grace` to exit by itself, then sends SIGTERM, then SIGKILL.
    /// Ends the processes that it started, too. Returns within `grace` plus one second.
    pub async fn stop(&mut self, grace: Duration) -> Exit {
        if timeout(grace, self.wait()).await.is_err() {
            registry::signal(self.group, Signal::TERM);
            let _ = timeout(TERM_GRACE, self.wait()).await;
        }
        let (registry, group, tag) = (self.registry.clone(), self.group, self.tag);
        let _ = timeout(KILL_WAIT, async {
            let _ = spawn_blocking(move || registry.kill_command(group, tag)).await;
            self.wait().await
        })
        .await;
        self.exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.exit.is_none() {
            self.registry.kill_command(self.group, self.tag);
            self.registry.leader_exited(self.group, self.tag);
        }
    }
}
