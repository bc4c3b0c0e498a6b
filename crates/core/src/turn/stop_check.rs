use async_trait::async_trait;
use jiff::Timestamp;

use crate::{PartError, Scope};

/// Has a say when the model stops.
#[async_trait]
pub trait StopCheck: Send + Sync {
    /// Prepares the check at the start of each turn, and gives what the model should know of it in advance.
    /// The same text is sent only once in a conversation. An error fails the turn before any request.
    async fn begin(&self, _scope: &Scope) -> Result<Option<String>, PartError> {
        Ok(None)
    }

    /// Decides whether the turn may end. Dropping the future ends the check.
    async fn check(&self, scope: &Scope) -> CheckOutcome;
}

/// A [`StopCheck`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    /// The turn may end.
    Pass,
    /// The work is not done. The words go to the model, and too many objections fail the turn.
    Block(String),
    /// There is news, such as a subagent's report. The words go to the model.
    Inform(String),
    /// The model is not asked again, for this reason. The later checks still decide whether the turn succeeds.
    End(String),
    /// The work is not done, for this reason, and the turn fails now.
    Fail(String),
}

/// The working tree, as far as the end of a turn depends on it.
#[async_trait]
pub trait WorkingTree: Send + Sync {
    /// Ends the processes that could still change the tree. Called before each final check, and when a turn ends.
    async fn stop_processes(&self);

    /// Whether any file was written at or after this time.
    async fn changed_since(&self, time: Timestamp) -> bool;
}
