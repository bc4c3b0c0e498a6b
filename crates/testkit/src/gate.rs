use std::sync::Arc;

use crate::watched::Watched;

/// A point in an answer that holds until the test opens it. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Watched<GateState>>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    reached: bool,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every answer pass, now and later.
    pub fn open(&self) {
        self.0.update(|state| state.open = true);
    }

    /// Whether an answer has come this far.
    pub fn is_reached(&self) -> bool {
        self.0.lock().reached
    }

    /// Blocks until an answer has come this far. Panics after two minutes.
    #[track_caller]
    pub fn wait_until_reached(&self) {
        assert!(self.0.wait(|state| state.reached), "no answer reached the gate");
    }

    /// [`wait_until_reached`](Self::wait_until_reached) for async tests.
    pub async fn reached(&self) {
        assert!(self.0.wait_async(|state| state.reached).await, "no answer reached the gate");
    }

    pub(crate) async fn pass(&self) {
        self.0.update(|state| state.reached = true);
        self.0.until(|state| state.open).await;
    }
}
