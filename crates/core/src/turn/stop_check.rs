use async_trait::async_trait;
use jiff::Timestamp;

use crate::{PartError, Scope};

/// A check that decides whether a turn may end when the model stops, such as an `--until` command.
#[async_trait]
pub trait StopCheck: Send + Sync {
    /// Prepares the check at the start of each turn, and returns instructions for the model. The same text is sent only
    /// once in a conversation. An error fails the turn before any request.
    async fn begin(&self, _scope: &Scope) -> Result<Option<String>, PartError> {
        Ok(None)
    }

    /// Decides whether the turn may end. Dropping the future ends the check.
    async fn check(&self, scope: &Scope) -> CheckOutcome;
}

/// The outcome of a [`StopCheck`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    /// The check passed.
    Pass,
    /// The check failed, and the model gets this text and another try. Too many failures fail the turn.
    Block(String),
    /// The model continues with this news, such as a subagent's report. It does not count as a failure.
    Inform(String),
    /// The turn may end, but the model gets this text first if it may be asked again.
    Advise(String),
    /// The model gets no further request, for this reason. The later checks still decide whether the turn succeeds.
    End(String),
    /// The check failed for this reason, and the turn fails at once.
    Fail(String),
}

/// The working tree and the processes that can write to it.
#[async_trait]
pub trait WorkingTree: Send + Sync {
    /// Ends the processes that could still change the tree. Called before each final check, and when a turn ends.
    async fn stop_processes(&self);

    /// Whether any file was written at or after this time.
    async fn changed_since(&self, time: Timestamp) -> bool;
}
