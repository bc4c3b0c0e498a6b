use std::{error::Error as StdError, sync::Arc};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why an exchange failed. The message never holds a header, a query or a proxy's password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No connection was made, so nothing was sent. Includes the connect timeout.
    Connect,
    /// The server's certificate is not trusted, or the trusted roots cannot be loaded.
    Certificate,
    /// The server was silent for longer than the first-byte or idle timeout.
    Timeout,
    /// The connection ended before the response did.
    Broken,
    /// The proxy refused the credentials or the destination.
    Proxy,
    /// The address guard refused the destination.
    AddressRefused,
    /// The body is longer than the caller's limit.
    TooLarge,
    /// A URL or setting cannot be used.
    Invalid,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// The message quotes the innermost cause, since the layers around it only say "connection error".
    pub(crate) fn caused(kind: ErrorKind, what: &str, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        let outer: &(dyn StdError + 'static) = &*cause;
        let root = std::iter::successors(Some(outer), |&error| error.source()).last().unwrap_or(outer);
        Self { kind, message: format!("{what}: {root}"), source: Some(cause.into()) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same request may succeed if it is sent again.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Broken, Connect, Timeout};
        matches!(self.kind, Connect | Timeout | Broken)
    }
}
