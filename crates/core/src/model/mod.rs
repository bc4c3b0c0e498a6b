//! The `Model` trait, its requests, replies and errors, and the catalog of known models.

mod catalog;
mod error;
mod reply;
mod request;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::{Block, Charge, Usage};

pub use catalog::{Catalog, DEFAULT_MODEL, LongContext, ModelFacts, Prices, Rates, SMALL_MODEL, ThinkingMode};
pub use error::{ModelError, ModelErrorKind};
pub use reply::{Reply, StopReason};
pub use request::{
    DEFAULT_MAX_TOKENS, Effort, Prefix, PromptSize, Request, RequestPurpose, SystemPrompt, TaskBudget, ThinkingChoice,
    ToolSpec,
};

/// Answers requests. Retry, fallback and metering are models that wrap another.
#[async_trait]
pub trait Model: Send + Sync {
    /// Sends a request, reports progress to `observer` and returns the reply. Dropping the future cancels the request.
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError>;

    /// Prepares for the first request, for example by connecting. A failure is left for that request to report.
    async fn warm_up(&self) {}

    /// The server's count of the prompt's tokens, if it can give one for free.
    async fn count_tokens(&self, _request: &Request) -> Option<u64> {
        None
    }

    /// How long the server keeps this prompt in its cache, if [`Request::cache_refresh`] can extend that time.
    fn cache_lifetime(&self, _request: &Request) -> Option<Duration> {
        None
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        (**self).call(request, observer).await
    }

    async fn warm_up(&self) {
        (**self).warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        (**self).count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        (**self).cache_lifetime(request)
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Box<M> {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        (**self).call(request, observer).await
    }

    async fn warm_up(&self) {
        (**self).warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        (**self).count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        (**self).cache_lifetime(request)
    }
}

/// What happens while a model answers.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelEvent {
    /// An event of the stream in the Messages API's shape, if the request asked for them.
    Partial(Value),
    /// The attempt's usage so far. The first such event shows that the server has accepted the request.
    Usage(Usage),
    /// The stream's progress so far, from which its cost can be estimated.
    Received(StreamProgress),
    /// A block is complete, and so are all before it. The reply may still fail.
    Block(Block),
    /// An attempt has ended, and its cost was added to the totals.
    Charged(Charge),
    /// The attempt failed and will be retried. Discard the blocks and partial events that it reported.
    Retrying(RetryNotice),
    /// The request moves to a fallback model. Discard the blocks and partial events reported so far.
    FellBack(FallbackNotice),
    /// Something that the user should know, such as a parameter that the server does not take.
    Notice(String),
}

/// What a cost meter needs to price an attempt whose usage is incomplete, or which another model served.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StreamProgress {
    /// The model that the server says is answering, in the server's own spelling.
    pub model: Option<Arc<str>>,
    /// The bytes of content that have arrived, those of unfinished blocks included.
    pub content_bytes: usize,
    /// Whether the usage lacks the count of uncached prompt tokens.
    pub lacks_input: bool,
    /// Whether the usage lacks the count of cache reads.
    pub lacks_cache_read: bool,
    /// Whether the usage lacks the count of cache writes.
    pub lacks_cache_write: bool,
    /// Whether the usage lacks the final count of output tokens. The count at the start of a stream is not final.
    pub lacks_output: bool,
}

/// A failed attempt that will be retried.
#[derive(Clone, Debug, Serialize, derive_more::Constructor)]
#[non_exhaustive]
pub struct RetryNotice {
    /// Which retry this is, from 1.
    pub attempt: u32,
    /// The most retries that will be made.
    pub max_retries: u32,
    /// The wait before the retry.
    pub delay: Duration,
    /// The failed attempt's error.
    pub error: ModelError,
}

/// A request that moves to a fallback model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FallbackNotice {
    /// The model that failed.
    pub from: String,
    /// The model that is asked next.
    pub to: String,
    /// The error of the model that failed.
    pub error: ModelError,
}

impl FallbackNotice {
    /// A fallback from one model to another.
    pub fn new(from: impl Into<String>, to: impl Into<String>, error: ModelError) -> Self {
        Self { from: from.into(), to: to.into(), error }
    }
}

/// Receives events while a reply streams. A slow observer slows the stream down.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Handles one event.
    async fn observe(&self, event: ModelEvent);
}

#[async_trait]
impl<F: Fn(ModelEvent) + Send + Sync> Observer for F {
    async fn observe(&self, event: ModelEvent) {
        self(event);
    }
}

/// An [`Observer`] that ignores every event.
#[derive(Clone, Copy, Debug)]
pub struct Unobserved;

#[async_trait]
impl Observer for Unobserved {
    async fn observe(&self, _: ModelEvent) {}
}
