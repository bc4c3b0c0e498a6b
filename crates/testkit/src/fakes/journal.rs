use std::{io, sync::Arc};

use agent_core::{Id, Journal, Record, async_trait};
use parking_lot::Mutex;

/// A [`Journal`] in memory. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct MemoryJournal(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    records: Vec<Record>,
    synced: usize,
    capacity: Option<usize>,
}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fails, as a full disk does, any append that would make it hold more than so many records.
    pub fn fail_after(&self, records: usize) {
        self.0.lock().capacity = Some(records);
    }

    /// The records of the current conversation.
    pub fn records(&self) -> Vec<Record> {
        self.0.lock().records.clone()
    }

    /// How many of them would outlive the machine.
    pub fn synced(&self) -> usize {
        self.0.lock().synced
    }
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn append(&self, records: &[Record]) -> io::Result<()> {
        let mut state = self.0.lock();
        if state.capacity.is_some_and(|capacity| state.records.len() + records.len() > capacity) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        state.records.extend_from_slice(records);
        Ok(())
    }

    async fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.synced = state.records.len();
        Ok(())
    }

    async fn start_over(&self, _session: Id) -> io::Result<()> {
        let mut state = self.0.lock();
        *state = Contents { capacity: state.capacity, ..Contents::default() };
        Ok(())
    }
}
