use std::io;

use tokio::sync::{mpsc, oneshot};

use crate::StateChange;

/// A change to record, and the channel that reports whether it was stored.
pub type StateRequest = (StateChange, oneshot::Sender<io::Result<()>>);

/// Lets a running tool call record a change before it has a result, through the engine that owns the journal. The
/// default has no engine and records nothing.
#[derive(Clone, Debug, Default)]
pub struct StateRecorder(Option<mpsc::Sender<StateRequest>>);

impl StateRecorder {
    /// A recorder, and the receiver from which an engine serves its requests.
    pub fn channel() -> (Self, mpsc::Receiver<StateRequest>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(Some(sender)), receiver)
    }

    /// Records the change, and returns once it is in the journal.
    pub async fn record(&self, change: StateChange) -> io::Result<()> {
        let Some(engine) = &self.0 else { return Ok(()) };
        let (reply, stored) = oneshot::channel();
        // A failed send drops `reply`, which the wait below reports.
        let _ = engine.send((change, reply)).await;
        stored.await.map_err(|_| io::Error::other("the conversation has ended"))?
    }
}
