use std::{fmt, time::Duration};

/// Why a model gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelError {
    /// What kind of failure it is, which decides what is done about it.
    pub kind: ModelErrorKind,
    /// The cause, in the server's words if it gave any.
    pub message: String,
    /// The HTTP status.
    pub status: Option<u16>,
    /// The server's id for the request.
    pub request_id: Option<String>,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
    /// The server's own word on whether to try again.
    pub should_retry: Option<bool>,
}

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// No connection could be made, so the request was not sent.
    Connect,
    /// The connection or the stream broke, or made no sense.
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
    /// The credential may not do this.
    Permission,
    /// The account cannot pay, or has reached its spend limit.
    Billing,
    /// The server's certificate is not trusted.
    Certificate,
    /// The server does not know the model.
    UnknownModel,
    /// The prompt does not fit.
    PromptTooLong {
        /// The prompt's size, if the server named it.
        tokens: Option<u64>,
        /// The most that fits, if the server named it.
        limit: Option<u64>,
    },
    /// Replayed thinking was rejected.
    ThinkingRejected,
    /// An image or a document was rejected.
    MediaRejected,
    /// The request was rejected for any other reason.
    InvalidRequest,
    /// The model declined. Only a fallback event holds this: to a caller, a refusal is a stop reason.
    Refusal,
    /// What is left of the budget does not pay for the request, so it was not sent.
    BudgetExhausted,
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, request_id: None, retry_after: None, should_retry: None }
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
