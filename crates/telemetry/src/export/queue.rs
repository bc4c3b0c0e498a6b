use std::sync::Arc;

use tokio::{sync::mpsc, time::timeout};

use super::sender::Sender;
use crate::settings::Batching;

/// Records that wait to be sent. Dropping it sends the rest at once.
pub(crate) struct Queue<T> {
    records: mpsc::Sender<T>,
    sender: Arc<Sender>,
}

pub(super) struct Batches<T> {
    records: mpsc::Receiver<T>,
    batching: Batching,
}

impl<T> Queue<T> {
    pub(super) fn new(batching: Batching, sender: Arc<Sender>) -> (Self, Batches<T>) {
        let (records, receiver) = mpsc::channel(batching.queue);
        (Self { records, sender }, Batches { records: receiver, batching })
    }

    /// Never waits: a slow collector costs records, not time or memory.
    pub(crate) fn push(&self, record: T) {
        if self.records.try_send(record).is_err() {
            self.sender.record_loss(|| "they came faster than the collector took them".to_owned());
        }
    }
}

impl<T> Batches<T> {
    /// Waits until a batch is full, its first record has waited long enough or the queue has been dropped.
    pub(super) async fn next(&mut self) -> Option<Vec<T>> {
        let mut batch = vec![self.records.recv().await?];
        let filling = async {
            while batch.len() < self.batching.batch
                && let Some(record) = self.records.recv().await
            {
                batch.push(record);
            }
        };
        let _ = timeout(self.batching.delay, filling).await;
        Some(batch)
    }
}
