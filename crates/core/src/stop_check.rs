use async_trait::async_trait;

use crate::Scope;

/// Has a say when the model stops.
#[async_trait]
pub trait StopCheck: Send + Sync {
    /// Decides whether the turn may end. Dropping the future ends the check.
    async fn check(&self, scope: &Scope) -> StopVerdict;
}

/// A [`StopCheck`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopVerdict {
    /// The turn may end.
    Pass,
    /// The work is not done. The words go to the model, and too many objections fail the turn.
    Object(String),
    /// There is news, such as a subagent's report. The words go to the model.
    Inform(String),
    /// The turn ends now, for this reason.
    End(String),
    /// The work is not done, for this reason, and the turn fails now.
    Fail(String),
}
