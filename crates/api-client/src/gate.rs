use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Lets conversations that share an account back off together. Clones are the same gate.
///
/// When one of them is told to wait for a model, the others wait too, without spending their retries to learn it.
#[derive(Clone, Debug, Default)]
pub struct BackoffGate(Arc<Mutex<HashMap<String, Instant>>>);

impl BackoffGate {
    /// An open gate.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn close(&self, model: &str, wait: Duration) {
        let now = Instant::now();
        let Some(until) = now.checked_add(wait) else { return };
        let mut closed = self.0.lock();
        closed.retain(|_, until| *until > now);
        let opens = closed.entry(model.to_owned()).or_insert(until);
        *opens = until.max(*opens);
    }

    /// Waits only for the backoff in force now, so that others' later failures cannot hold a request back for ever.
    pub(crate) async fn wait_until_open(&self, model: &str) {
        let left = self.0.lock().get(model).and_then(|until| until.checked_duration_since(Instant::now()));
        if let Some(left) = left.filter(|left| !left.is_zero()) {
            // Jitter keeps the waiters from all retrying in the same instant.
            tokio::time::sleep(left.saturating_add(left.mul_f64(fastrand::f64() / 4.0))).await;
        }
    }
}
