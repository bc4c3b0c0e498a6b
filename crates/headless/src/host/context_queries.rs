//! Passes `get_context_usage` requests to the conversation, which owns the agent and can measure it between turns.

use agent_core::CancellationToken;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct ContextQueries {
    wanted: Notify,
    /// Is cancelled once the queries made so far can read fresh figures.
    answered: Mutex<CancellationToken>,
    ended: CancellationToken,
}

impl ContextQueries {
    /// Makes a query, and returns a future that ends when the figures are up to date.
    pub(super) fn ask(&self) -> impl Future<Output = ()> + use<> {
        let (answered, ended) = (self.answered.lock().clone(), self.ended.clone());
        self.wanted.notify_one();
        async move { _ = ended.run_until_cancelled(answered.cancelled()).await }
    }

    pub(super) async fn wanted(&self) {
        self.wanted.notified().await;
    }

    pub(super) fn done(&self) {
        std::mem::take(&mut *self.answered.lock()).cancel();
    }

    /// Answers every query without measuring, for a running turn, which keeps the figures up to date. It never returns.
    pub(super) async fn answer_at_once(&self) {
        loop {
            self.wanted().await;
            self.done();
        }
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }
}
