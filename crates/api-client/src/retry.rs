use std::time::{Duration, Instant};

use agent_core::{Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, RequestPurpose};
use async_trait::async_trait;

use crate::{BackoffGate, FallbackModels};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(32);
const OVERLOADS_BEFORE_FALLBACK: u32 = 3;

/// Repeats attempts that failed for a passing cause, and reports each repeat as [`ModelEvent::Retrying`].
///
/// Waits start at 500 ms and double up to 32 s, less up to a quarter at random. A connection that fails or breaks
/// on the first attempt is tried again at once. The server's own `retry-after` and `x-should-retry` win.
#[derive(Clone, Debug)]
#[must_use]
pub struct Retry<M> {
    inner: M,
    max_retries: u32,
    max_retry_after: Duration,
    deadline: Option<Instant>,
    fallbacks: Option<FallbackModels>,
    gate: Option<BackoffGate>,
}

impl<M> Retry<M> {
    /// Retries `inner` up to ten times a call.
    pub fn new(inner: M) -> Self {
        let max_retry_after = Duration::from_secs(300);
        Self { inner, max_retries: 10, max_retry_after, deadline: None, fallbacks: None, gate: None }
    }

    /// Sets how often one call is repeated.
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

    /// Gives up after three overloads in a row if one of these can take over. Pass those of the
    /// [`Fallback`](crate::Fallback) around it.
    pub fn fallbacks(self, fallbacks: FallbackModels) -> Self {
        Self { fallbacks: Some(fallbacks), ..self }
    }

    /// Shares waits for rate limits and overload with every other holder of `gate`.
    pub fn gate(self, gate: BackoffGate) -> Self {
        Self { gate: Some(gate), ..self }
    }

    /// The wait before retry number `attempt`, or `None` to give up. `overloads` counts those in a row.
    fn delay(&self, request: &Request, error: &ModelError, attempt: u32, overloads: u32) -> Option<Duration> {
        let has_fallback = self.fallbacks.as_ref().is_some_and(|models| !models.after(&request.model).is_empty());
        let gives_way = match request.purpose {
            RequestPurpose::Background => overloads > 0,
            _ => has_fallback && overloads >= OVERLOADS_BEFORE_FALLBACK,
        };
        if !error.is_transient() || attempt > self.max_retries || gives_way {
            return None;
        }
        let now = tokio::time::Instant::now().into_std();
        let fits = |wait: &Duration| self.deadline.is_none_or(|end| *wait < end.saturating_duration_since(now));
        match (error.retry_after, error.kind) {
            (Some(asked), _) => Some(asked).filter(|asked| *asked <= self.max_retry_after).filter(fits),
            (None, ModelErrorKind::Connect | ModelErrorKind::Broken) if attempt == 1 => Some(Duration::ZERO),
            (None, _) => Some(backoff(attempt)).filter(|wait| !has_fallback || fits(wait)),
        }
    }
}

fn backoff(attempt: u32) -> Duration {
    let full = FIRST_DELAY.saturating_mul(2u32.saturating_pow(attempt - 1)).min(LONGEST_DELAY);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[async_trait]
impl<M: Model> Model for Retry<M> {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let (mut attempt, mut overloads) = (0u32, 0);
        loop {
            if let Some(gate) = &self.gate {
                gate.pass(&request.model).await;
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
}
