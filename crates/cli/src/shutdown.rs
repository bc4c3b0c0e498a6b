//! What ends a run from outside: signals and the time limit.

use std::time::Duration;

use agent_runtime::{Options, PATCH_TIME, SetupError};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::exit;

/// How long a stopped run has to print its result. The SDKs wait five seconds before they kill.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Signal(u8),
    Timeout,
}

impl Cause {
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Signal(number) => exit::of_signal(number),
            Self::Timeout => exit::LIMIT,
        }
    }
}

/// Listens for a signal or the time limit.
#[derive(Clone)]
pub(crate) struct Shutdown {
    cause: watch::Receiver<Option<Cause>>,
    /// The extra time for writing a patch after the time limit. A signal gets none, since a kill may follow.
    patch_time: Duration,
}

impl Shutdown {
    pub(crate) fn listen(options: &Options) -> Result<Self, SetupError> {
        let signal = |kind| signal(kind).map_err(|error| SetupError::caused_by("cannot listen for signals", error));
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hangup = (!agent_process::ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?;
        let deadline = options.timeout.map(|timeout| Instant::now() + timeout);
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let cause = tokio::select! {
                Some(()) = async { hangup.as_mut()?.recv().await } => Cause::Signal(1),
                _ = interrupt.recv() => Cause::Signal(2),
                _ = terminate.recv() => Cause::Signal(15),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => Cause::Timeout,
            };
            sender.send_replace(Some(cause));
            sender.closed().await;
        });
        Ok(Self { cause: receiver, patch_time: if options.patch.is_some() { PATCH_TIME } else { Duration::ZERO } })
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        *self.cause.borrow()
    }

    pub(crate) async fn requested(&self) -> Cause {
        let cause = self.cause.clone().wait_for(Option::is_some).await.ok().and_then(|cause| *cause);
        cause.expect("the sender lives as long as any receiver")
    }

    /// Returns when a shutdown was requested and its grace period has passed, for instance because nobody reads stdout.
    pub(crate) async fn grace_expired(&self) -> Cause {
        self.grace_expired_after(GRACE).await
    }

    pub(crate) async fn grace_expired_after(&self, grace: Duration) -> Cause {
        let cause = self.requested().await;
        sleep(if cause == Cause::Timeout { grace + self.patch_time } else { grace }).await;
        cause
    }
}
