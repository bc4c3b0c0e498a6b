/// Why a part did not do what it was asked, as a sentence for the model or the user. Any text converts to one, so
/// `Err("…".into())` and `?` on a `String` error work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PartError(String);

impl PartError {
    /// An error that says this.
    pub fn new(message: impl std::fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl From<String> for PartError {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<&str> for PartError {
    fn from(message: &str) -> Self {
        Self(message.to_owned())
    }
}

impl From<PartError> for String {
    fn from(error: PartError) -> Self {
        error.0
    }
}
