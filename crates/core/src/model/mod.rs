//! The `Model` trait, its requests, replies and errors, and the catalog of known models.

mod catalog;
mod error;
mod reply;
mod request;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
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
    /// Gives the complete reply, and tells `observer` of its progress. Dropping the future cancels the request.
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError>;

    /// Gets ready for a first call, say by connecting. A failure is left for that call to report.
    async fn warm_up(&self) {}
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        (**self).call(request, observer).await
    }

    async fn warm_up(&self) {
        (**self).warm_up().await;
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
}

/// What happens while a model answers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ModelEvent {
    /// An event of the stream in the Messages API's shape, if the request asked for them.
    Partial(Value),
    /// The attempt's usage so far. The first one shows that the server has taken the request on.
    Usage(Usage),
    /// What the stream has shown so far that bears on its cost, beside the usage.
    Received(StreamProgress),
    /// A block is complete, and so are all before it. The reply may still fail.
    Block(Block),
    /// An attempt has ended and is paid for.
    Charged(Charge),
    /// The attempt failed and will be made again. All that it reported is void.
    Retrying(RetryNotice),
    /// The request moves to another model. All that was reported is void.
    FellBack(FallbackNotice),
}

/// What a meter needs to price an attempt whose usage is incomplete, or which another model served.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamProgress {
    /// The model that the server says is answering, in the server's own spelling.
    pub model: Option<Arc<str>>,
    /// The bytes of content that have arrived, those of unfinished blocks included.
    pub content_bytes: usize,
    /// Whether the usage lacks the count of uncached prompt tokens.
    pub lacks_input: bool,
    /// Whether it lacks the count of cache reads.
    pub lacks_cache_read: bool,
    /// Whether it lacks the count of cache writes.
    pub lacks_cache_write: bool,
    /// Whether it lacks the final count of reply tokens. The count at the start of a stream is not final.
    pub lacks_output: bool,
}

/// A failed attempt that will be made again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryNotice {
    /// Which retry this is, from 1.
    pub attempt: u32,
    /// How many there may be.
    pub max_retries: u32,
    /// The wait before it.
    pub delay: Duration,
    /// What went wrong.
    pub error: ModelError,
}

impl RetryNotice {
    /// A retry after this error.
    pub fn new(attempt: u32, max_retries: u32, delay: Duration, error: ModelError) -> Self {
        Self { attempt, max_retries, delay, error }
    }
}

/// A request that moves to another model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FallbackNotice {
    /// The model that failed.
    pub from: String,
    /// The model that is asked next.
    pub to: String,
    /// What went wrong.
    pub error: ModelError,
}

impl FallbackNotice {
    /// A move between these models.
    pub fn new(from: impl Into<String>, to: impl Into<String>, error: ModelError) -> Self {
        Self { from: from.into(), to: to.into(), error }
    }
}

/// Hears of a reply's progress. A slow observer slows the stream down.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Takes one event.
    async fn observe(&self, event: ModelEvent);
}

#[async_trait]
impl<F: Fn(ModelEvent) + Send + Sync> Observer for F {
    async fn observe(&self, event: ModelEvent) {
        self(event);
    }
}

/// The observer of a caller who wants only the reply.
#[derive(Clone, Copy, Debug)]
pub struct Unobserved;

#[async_trait]
impl Observer for Unobserved {
    async fn observe(&self, _: ModelEvent) {}
}
