use agent_core::{Money, Tokens};

use crate::{Received, Rejection, watched::Watched};

/// Every request for a reply so far, rejected ones too. A [`Server`](crate::Server) and a
/// [`ScriptedModel`](crate::ScriptedModel) dereference to theirs.
#[derive(Debug, Default)]
pub struct Log(Watched<Vec<Received>>);

impl Log {
    pub(crate) fn push(&self, request: Received) {
        self.0.update(|log| log.push(request));
    }

    /// How many there are.
    pub fn request_count(&self) -> usize {
        self.0.lock().len()
    }

    /// All of them, in order.
    pub fn requests(&self) -> Vec<Received> {
        self.0.lock().clone()
    }

    /// The one at this index, from 0. Panics if it has not come.
    #[track_caller]
    pub fn request(&self, index: usize) -> Received {
        let log = self.0.lock();
        assert!(index < log.len(), "there is no request {index}: {} came", log.len());
        log[index].clone()
    }

    /// The newest. Panics if none has come.
    #[track_caller]
    pub fn last_request(&self) -> Received {
        self.request(self.request_count().saturating_sub(1))
    }

    /// Blocks until the one at this index, from 0, has come. Panics after two minutes.
    #[track_caller]
    pub fn wait_for_request(&self, index: usize) -> Received {
        self.0.wait(|log| index < log.len());
        self.request(index)
    }

    /// [`wait_for_request`](Self::wait_for_request) for async tests.
    pub async fn request_arrives(&self, index: usize) -> Received {
        self.0.wait_async(|log| index < log.len()).await;
        self.request(index)
    }

    /// Why requests were rejected, in order.
    pub fn rejections(&self) -> Vec<Rejection> {
        self.0.lock().iter().filter_map(|request| request.rejection().cloned()).collect()
    }

    /// Panics if any request was rejected.
    #[track_caller]
    pub fn assert_none_rejected(&self) {
        for request in self.0.lock().iter() {
            if let Some(rejection) = request.rejection() {
                panic!("request {} was rejected: {rejection}", request.index());
            }
        }
    }

    /// What all replies used.
    pub fn usage(&self) -> Tokens {
        let mut total = Tokens::default();
        self.0.lock().iter().for_each(|request| total += request.usage());
        total
    }

    /// What all replies cost. A model without prices is free.
    pub fn bill(&self) -> Money {
        self.0.lock().iter().map(Received::bill).sum()
    }
}
