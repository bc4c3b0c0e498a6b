use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, RequestPurpose};
use async_trait::async_trait;

use crate::{BackoffGate, Fallback, FallbackModels};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(32);
const OVERLOADS_BEFORE_FALLBACK: u32 = 3;

type Policy = dyn Fn(&ModelError, u32) -> Option<Duration> + Send + Sync;

/// The wait before retry number `attempt`, counted from 1, or `None` if the error is not transient.
///
/// Waits start at 500 ms and double up to 32 s, less up to a quarter at random. A connection that fails or breaks
/// on the first attempt is tried again at once. The server's own `retry-after` and `x-should-retry` win.
pub fn default_retry_policy(error: &ModelError, attempt: u32) -> Option<Duration> {
    let backoff = FIRST_DELAY.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1))).min(MAX_DELAY);
    error.is_transient().then(|| match (error.retry_after, error.kind) {
        (Some(asked), _) => asked,
        (None, ModelErrorKind::Connect | ModelErrorKind::Broken) if attempt == 1 => Duration::ZERO,
        (None, _) => backoff.mul_f64(1.0 - fastrand::f64() / 4.0),
    })
}

/// A model that retries the failed attempts of another, and reports each retry as [`ModelEvent::Retrying`].
#[derive(Clone, derive_more::Debug)]
#[must_use]
pub struct Retry<M> {
    inner: M,
    #[debug(skip)]
    policy: Arc<Policy>,
    max_retries: u32,
    max_retry_after: Duration,
    deadline: Option<Instant>,
    fallbacks: Option<FallbackModels>,
    gate: Option<BackoffGate>,
}

impl<M> Retry<M> {
    /// Retries `inner` up to ten times a call, by [`default_retry_policy`].
    pub fn new(inner: M) -> Self {
        let (policy, max_retry_after) = (Arc::new(default_retry_policy), Duration::from_secs(300));
        Self { inner, policy, max_retries: 10, max_retry_after, deadline: None, fallbacks: None, gate: None }
    }

    /// Replaces [`default_retry_policy`]. The other limits of this type still apply.
    pub fn policy(self, policy: impl Fn(&ModelError, u32) -> Option<Duration> + Send + Sync + 'static) -> Self {
        Self { policy: Arc::new(policy), ..self }
    }

    /// Sets how often one call is retried.
    pub fn max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// Fails at once if the server asks for a longer wait than this. The default is five minutes.
    pub fn max_retry_after(self, max_retry_after: Duration) -> Self {
        Self { max_retry_after, ..self }
    }

    /// Fails at once if the server asks for a wait that ends after `deadline`, or if any wait does and a fallback
    /// could use the time. Ending the call at the deadline is the caller's job.
    pub fn deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Shares waits for rate limits and overload with every other holder of `gate`.
    pub fn gate(self, gate: BackoffGate) -> Self {
        Self { gate: Some(gate), ..self }
    }

    /// Falls back to the next of `models` when the retries are used up, or after three overloads in a row.
    pub fn with_fallbacks(self, models: FallbackModels) -> Fallback<Self> {
        Fallback::new(self.fallbacks(models.clone()), models)
    }

    /// Only stops retrying early for `models`, and leaves the move to a [`Fallback`] that you add further out.
    /// Prefer [`with_fallbacks`](Self::with_fallbacks) unless another wrapper must go between the two.
    pub fn fallbacks(self, models: FallbackModels) -> Self {
        Self { fallbacks: Some(models), ..self }
    }

    /// The wait before retry number `attempt`, or `None` to give up. `overloads` counts those in a row.
    fn delay(&self, request: &Request, error: &ModelError, attempt: u32, overloads: u32) -> Option<Duration> {
        let has_fallback = self.fallbacks.as_ref().is_some_and(|models| !models.after(&request.model).is_empty());
        let too_many_overloads = match request.purpose {
            RequestPurpose::Background => overloads > 0,
            _ => has_fallback && overloads >= OVERLOADS_BEFORE_FALLBACK,
        };
        if attempt > self.max_retries || too_many_overloads || request.is_cache_refresh() {
            return None;
        }
        let wait = (self.policy)(error, attempt)?;
        let now = tokio::time::Instant::now().into_std();
        let ends_in_time = self.deadline.is_none_or(|end| wait < end.saturating_duration_since(now));
        let is_worth_it = match error.retry_after {
            Some(asked) => asked <= self.max_retry_after && ends_in_time,
            None => wait.is_zero() || ends_in_time || !has_fallback,
        };
        is_worth_it.then_some(wait)
    }
}

#[async_trait]
impl<M: Model> Model for Retry<M> {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let (mut attempt, mut overloads) = (0u32, 0);
        loop {
            if let Some(gate) = &self.gate {
                gate.wait_until_open(&request.model).await;
            }
            let error = match self.inner.call(request.clone(), observer).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            attempt = attempt.saturating_add(1);
            overloads = if error.kind == ModelErrorKind::Overloaded { overloads + 1 } else { 0 };
            let Some(delay) = self.delay(&request, &error, attempt, overloads) else { return Err(error) };
            if let (Some(gate), ModelErrorKind::RateLimited | ModelErrorKind::Overloaded) = (&self.gate, error.kind) {
                gate.close(&request.model, delay);
            }
            tracing::debug!(attempt, ?delay, %error, "retrying");
            let retry = agent_core::model::RetryNotice::new(attempt, self.max_retries, delay, error);
            observer.observe(ModelEvent::Retrying(retry)).await;
            tokio::time::sleep(delay).await;
        }
    }

    async fn warm_up(&self) {
        self.inner.warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        self.inner.count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        self.inner.cache_lifetime(request)
    }
}
