use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use agent_core::ModelError;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::auth_error;

const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REFRESH_MARGIN: Duration = Duration::from_secs(300);

/// Caches a credential and refreshes it before it expires, with one fetch however many requests wait.
pub(crate) struct CredentialCache<T> {
    state: Mutex<CacheState<T>>,
    /// The number of finished fetches, which tells a waiter whether one finished while it waited.
    fetches: AtomicU64,
}

struct CacheState<T> {
    cached: Option<Cached<T>>,
    last_failure: Option<ModelError>,
}

struct Cached<T> {
    generation: u64,
    value: T,
    fetched: Instant,
    lifetime: Duration,
}

impl<T> Cached<T> {
    fn is_fresh(&self) -> bool {
        self.fetched.elapsed() < self.lifetime - MAX_REFRESH_MARGIN.min(self.lifetime / 5)
    }
}

impl<T: Clone> CredentialCache<T> {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::new(CacheState { cached: None, last_failure: None }), fetches: AtomicU64::new(0) }
    }

    /// The credential and its generation, which is never `rejected`. `fetch` gives a lifetime and a credential.
    pub(crate) async fn get(
        &self,
        rejected: Option<u64>,
        fetch: impl Future<Output = Result<(Option<Duration>, T), ModelError>>,
    ) -> Result<(u64, T), ModelError> {
        let before = self.fetches.load(Ordering::Relaxed);
        let mut state = self.state.lock().await;
        state.cached.take_if(|cached| Some(cached.generation) == rejected);
        let just_fetched = self.fetches.load(Ordering::Relaxed) != before;
        match (&state.cached, &state.last_failure) {
            (Some(cached), None) if just_fetched => return Ok((cached.generation, cached.value.clone())),
            (Some(cached), _) if cached.is_fresh() => return Ok((cached.generation, cached.value.clone())),
            (_, Some(failure)) if just_fetched => return state.unexpired_or(failure.clone()),
            _ => {}
        }

        let timed_out = |_| Err(auth_error(format!("no credential was obtained within {FETCH_TIMEOUT:?}")));
        let outcome = timeout(FETCH_TIMEOUT, fetch).await.unwrap_or_else(timed_out);
        let generation = self.fetches.fetch_add(1, Ordering::Relaxed);
        state.last_failure = outcome.as_ref().err().cloned();
        match outcome {
            Ok((lifetime, value)) => {
                let lifetime = lifetime.unwrap_or(Duration::MAX);
                state.cached = Some(Cached { generation, value: value.clone(), fetched: Instant::now(), lifetime });
                Ok((generation, value))
            }
            Err(failure) => state.unexpired_or(failure),
        }
    }
}

impl<T: Clone> CacheState<T> {
    /// An early refresh may fail without harm while the old credential lasts.
    fn unexpired_or(&self, failure: ModelError) -> Result<(u64, T), ModelError> {
        let usable = self.cached.as_ref().filter(|cached| cached.fetched.elapsed() < cached.lifetime);
        usable.map(|cached| (cached.generation, cached.value.clone())).ok_or(failure)
    }
}

#[cfg(test)]
mod tests {
    use agent_core::ModelErrorKind;
    use futures_util::future::join_all;
    use tokio::time::{advance, sleep};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const SECOND: Duration = Duration::from_secs(1);

    /// Gets the credential. A fetch takes a second, and gives `offer` or fails.
    async fn get(
        cache: &CredentialCache<u8>,
        rejected: Option<u64>,
        lifetime: Duration,
        offer: Option<u8>,
    ) -> Option<u8> {
        let fetch = async {
            sleep(SECOND).await;
            Ok((Some(lifetime), offer.ok_or_else(|| ModelError::new(ModelErrorKind::Connect, "down"))?))
        };
        cache.get(rejected, fetch).await.ok().map(|(_, value)| value)
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_replaced_shortly_before_it_expires() {
        for (lifetime, margin) in [(HOUR, 300 * SECOND), (100 * SECOND, 20 * SECOND)] {
            let cache = CredentialCache::new();
            get(&cache, None, lifetime, Some(1)).await;
            advance(lifetime - margin - SECOND).await;
            assert_eq!(get(&cache, None, lifetime, Some(2)).await, Some(1));
            advance(2 * SECOND).await;
            assert_eq!(get(&cache, None, lifetime, Some(3)).await, Some(3));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_refresh_matters_only_once_it_has_expired() {
        let cache = CredentialCache::new();
        get(&cache, None, HOUR, Some(1)).await;
        advance(HOUR - 10 * SECOND).await;
        assert_eq!(get(&cache, None, HOUR, None).await, Some(1));
        advance(10 * SECOND).await;
        assert_eq!(get(&cache, None, HOUR, None).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_share_one_fetch_and_its_failure() {
        let cache = CredentialCache::new();
        let crowd =
            |rejected, offers: [Option<u8>; 3]| join_all(offers.map(|offer| get(&cache, rejected, HOUR, offer)));
        assert_eq!(crowd(None, [1, 2, 3].map(Some)).await, [Some(1); 3]);
        assert_eq!(crowd(Some(0), [4, 5, 6].map(Some)).await, [Some(4); 3]);
        assert_eq!(crowd(Some(1), [None, Some(7), Some(8)]).await, [None; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_that_hangs_is_given_up() {
        let error = CredentialCache::<u8>::new().get(None, std::future::pending()).await.unwrap_err();
        assert!(error.message.contains("within 120s"), "{error}");
    }
}
