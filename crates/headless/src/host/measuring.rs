//! Has the conversation, which alone holds the agent, measure its context between turns.

use agent_core::CancellationToken;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Measuring {
    wanted: Notify,
    /// Fires when those who have asked so far can read the figures.
    round: Mutex<CancellationToken>,
    ended: CancellationToken,
}

impl Measuring {
    fn round(&self) -> MutexGuard<'_, CancellationToken> {
        self.round.lock()
    }

    /// Ends when the agent's figures are as fresh as they can be.
    pub(super) fn ask(&self) -> impl Future<Output = ()> + use<> {
        let (round, ended) = (self.round().clone(), self.ended.clone());
        self.wanted.notify_one();
        async move { _ = ended.run_until_cancelled(round.cancelled()).await }
    }

    pub(super) async fn wanted(&self) {
        self.wanted.notified().await;
    }

    pub(super) fn done(&self) {
        std::mem::take(&mut *self.round()).cancel();
    }

    /// For a running turn, which keeps the figures fresh itself. It never ends.
    pub(super) async fn decline_all(&self) {
        loop {
            self.wanted().await;
            self.done();
        }
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }
}
