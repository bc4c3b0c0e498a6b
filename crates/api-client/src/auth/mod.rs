//! Credentials: how they are obtained, cached and put on a request.

mod cache;
mod credential;
mod federation;
pub(crate) mod issuer;
#[cfg(any(feature = "bedrock", feature = "vertex"))]
pub(crate) mod sigv4;

use agent_core::{ModelError, ModelErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
pub(crate) use cache::CredentialCache;
pub(crate) use credential::HeaderAuth;
pub use credential::{Credential, CredentialSource};
pub use federation::Federation;
use http::{HeaderValue, Request};
use secrecy::SecretString;

/// Adds a credential to requests.
#[async_trait]
pub(crate) trait Authorize: Send + Sync {
    /// Adds a credential to `request`. After a 401, `rejected` is the generation that must not be used again.
    async fn authorize(&self, request: &mut Request<Bytes>, rejected: Option<u64>) -> Result<SentAuth, ModelError>;
}

/// The credential that a request was sent with.
#[derive(Default)]
pub(crate) struct SentAuth {
    /// Values to mask, in case the server quotes them in an error.
    pub(crate) secrets: Vec<SecretString>,
    /// The credential's generation in its [`CredentialCache`]; `None` if it cannot be refreshed.
    pub(crate) generation: Option<u64>,
}

pub(crate) fn auth_error(message: impl ToString) -> ModelError {
    ModelError::new(ModelErrorKind::Authentication, message.to_string())
}

pub(crate) fn secret_header(value: &str) -> Result<HeaderValue, ModelError> {
    let mut header = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii()).ok_or_else(|| {
        auth_error("the credential holds a line break or another character that a header cannot carry")
    })?;
    header.set_sensitive(true);
    Ok(header)
}
