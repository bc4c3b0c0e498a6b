use std::{error::Error, fmt, sync::Arc};

/// The error of the traits that have no error type of their own: a whole sentence for the model or the user, and
/// optionally the error that caused it. Text converts to one, so `Err("…".into())` and `?` on a `String` error work.
#[derive(Clone, Debug)]
pub struct PartError {
    message: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl PartError {
    /// An error with this message and no source.
    pub fn new(message: impl fmt::Display) -> Self {
        message.to_string().into()
    }

    /// An error with the message of `source`, which [`Error::source`] returns for callers to downcast.
    pub fn from_source(source: impl Error + Send + Sync + 'static) -> Self {
        Self { message: source.to_string(), source: Some(Arc::new(source)) }
    }
}

impl fmt::Display for PartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

// Written out because thiserror would return the `Arc`, which cannot be downcast to the error in it.
impl Error for PartError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Compares the messages only.
impl PartialEq for PartError {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl From<String> for PartError {
    fn from(message: String) -> Self {
        Self { message, source: None }
    }
}

impl From<&str> for PartError {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<PartError> for String {
    fn from(error: PartError) -> Self {
        error.message
    }
}
