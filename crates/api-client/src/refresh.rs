use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use agent_core::{ModelError, ModelErrorKind};
use tokio::{sync::Mutex, time::Instant};

const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_MARGIN: Duration = Duration::from_secs(300);

/// Keeps a credential and replaces it in time, with one fetch however many requests wait.
pub(crate) struct Refreshing<T> {
    state: Mutex<State<T>>,
    /// Fetches that have ended. It tells a waiter whether one ended while it waited.
    fetches: AtomicU64,
}

struct State<T> {
    held: Option<Held<T>>,
    last_failure: Option<ModelError>,
}

struct Held<T> {
    serial: u64,
    value: T,
    fetched: Instant,
    lifetime: Duration,
}

impl<T> Held<T> {
    fn is_fresh(&self) -> bool {
        self.fetched.elapsed() < self.lifetime - LONGEST_MARGIN.min(self.lifetime / 5)
    }
}

impl<T: Clone> Refreshing<T> {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::new(State { held: None, last_failure: None }), fetches: AtomicU64::new(0) }
    }

    /// The credential and its serial number, which is never `rejected`. `fetch` gives a lifetime and a credential.
    pub(crate) async fn get(
        &self,
        rejected: Option<u64>,
        fetch: impl Future<Output = Result<(Option<Duration>, T), ModelError>>,
    ) -> Result<(u64, T), ModelError> {
        let before = self.fetches.load(Ordering::Relaxed);
        let mut state = self.state.lock().await;
        state.held.take_if(|held| Some(held.serial) == rejected);
        let just_fetched = self.fetches.load(Ordering::Relaxed) != before;
        match (&state.held, &state.last_failure) {
            (Some(held), None) if just_fetched => return Ok((held.serial, held.value.clone())),
            (Some(held), _) if held.is_fresh() => return Ok((held.serial, held.value.clone())),
            (_, Some(failure)) if just_fetched => return state.unexpired_or(failure.clone()),
            _ => {}
        }

        let outcome = in_time(fetch).await;
        let serial = self.fetches.fetch_add(1, Ordering::Relaxed);
        state.last_failure = outcome.as_ref().err().cloned();
        match outcome {
            Ok((lifetime, value)) => {
                let lifetime = lifetime.unwrap_or(Duration::MAX);
                state.held = Some(Held { serial, value: value.clone(), fetched: Instant::now(), lifetime });
                Ok((serial, value))
            }
            Err(failure) => state.unexpired_or(failure),
        }
    }

    /// Drops this credential, unless a newer one has already taken its place.
    #[cfg(feature = "vertex")]
    pub(crate) async fn forget(&self, serial: u64) {
        self.state.lock().await.held.take_if(|held| held.serial == serial);
    }
}

impl<T: Clone> State<T> {
    /// An early refresh may fail without harm while the old credential lasts.
    fn unexpired_or(&self, failure: ModelError) -> Result<(u64, T), ModelError> {
        let usable = self.held.as_ref().filter(|held| held.fetched.elapsed() < held.lifetime);
        usable.map(|held| (held.serial, held.value.clone())).ok_or(failure)
    }
}

/// Bounds the wait for a credential.
pub(crate) async fn in_time<T>(fetch: impl Future<Output = Result<T, ModelError>>) -> Result<T, ModelError> {
    tokio::time::timeout(FETCH_TIMEOUT, fetch).await.unwrap_or_else(|_| {
        let message = format!("no credential was obtained within {FETCH_TIMEOUT:?}");
        Err(ModelError::new(ModelErrorKind::Authentication, message))
    })
}
