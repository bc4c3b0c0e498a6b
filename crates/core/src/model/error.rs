use std::{fmt, time::Duration};

use serde::Serialize;

/// Why a model gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ModelError {
    /// The kind of failure, which decides how it is handled.
    pub kind: ModelErrorKind,
    /// The cause, in the server's words if it gave any.
    pub message: String,
    /// The HTTP status.
    pub status: Option<u16>,
    /// The server's id for the request.
    pub request_id: Option<String>,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
    /// The server's `x-should-retry` header, which overrides the kind.
    pub should_retry: Option<bool>,
    /// With [`ModelErrorKind::BudgetExhausted`], the size of a prompt that the money left would pay for.
    #[serde(skip)]
    pub affordable_tokens: Option<u64>,
}

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// No connection could be made, so the request was not sent.
    Connect,
    /// The connection or the stream broke, or the stream was malformed.
    Broken,
    /// Nothing arrived for too long.
    Stalled,
    /// Too many requests for now.
    RateLimited,
    /// The model is overloaded.
    Overloaded,
    /// The server failed.
    Server,
    /// The credential is missing or was rejected.
    Authentication,
    /// The credential lacks permission for the request.
    Permission,
    /// The account cannot pay, or has reached its spend limit.
    Billing,
    /// The server's certificate is not trusted.
    Certificate,
    /// The server does not know the model.
    UnknownModel,
    /// The model exists, but this account may not use it.
    ModelUnavailable,
    /// The prompt does not fit.
    PromptTooLong {
        /// The prompt's size, if the server named it.
        tokens: Option<u64>,
        /// The most that fits, if the server named it.
        limit: Option<u64>,
    },
    /// The API rejected thinking from an earlier reply.
    ThinkingRejected,
    /// An image or a document was rejected.
    MediaRejected,
    /// The request was rejected for any other reason.
    InvalidRequest,
    /// The provider declined the request. Most report that as a reply's stop reason instead.
    Refusal,
    /// The remaining budget does not cover the request, so it was not sent.
    BudgetExhausted,
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            status: None,
            request_id: None,
            retry_after: None,
            should_retry: None,
            affordable_tokens: None,
        }
    }

    /// Whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        use ModelErrorKind::{Broken, Connect, Overloaded, RateLimited, Server, Stalled};
        self.should_retry.unwrap_or(matches!(self.kind, Connect | Broken | Stalled | RateLimited | Overloaded | Server))
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(status) = self.status {
            write!(formatter, "HTTP {status}: ")?;
        }
        formatter.write_str(&self.message)?;
        self.request_id.as_ref().map_or(Ok(()), |id| write!(formatter, " (request {id})"))
    }
}

impl std::error::Error for ModelError {}
