use std::{sync::Arc, time::Duration};

use agent_core::{ModelError, ModelErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    endpoint::{Authorize, Grant},
    options::trim,
    refresh::Refreshing,
};

/// A key or a token. White space around it is dropped, and `Debug` does not show it.
#[derive(Clone, Debug)]
pub struct Credential {
    secret: SecretString,
    as_key: bool,
    as_bearer: bool,
    lifetime: Option<Duration>,
}

impl Credential {
    /// Sent as `x-api-key`.
    pub fn api_key(key: impl AsRef<str>) -> Self {
        Self { secret: trim(key.as_ref()).into(), as_key: true, as_bearer: false, lifetime: None }
    }

    /// Sent as `Authorization: Bearer`.
    pub fn bearer(token: impl AsRef<str>) -> Self {
        Self { as_key: false, as_bearer: true, ..Self::api_key(token) }
    }

    /// Sent in both ways, for when it is not known which of them the server wants.
    pub fn api_key_and_bearer(secret: impl AsRef<str>) -> Self {
        Self { as_bearer: true, ..Self::api_key(secret) }
    }

    /// Says how long it lasts. A [`CredentialSource`] is asked again shortly before that.
    #[must_use]
    pub fn valid_for(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    fn apply(&self, request: &mut http::Request<Bytes>, serial: Option<u64>) -> Result<Grant, ModelError> {
        let secret = self.secret.expose_secret();
        let headers = request.headers_mut();
        if self.as_key {
            headers.entry("x-api-key").or_insert(secret_header(secret)?);
        }
        if self.as_bearer {
            headers.entry(AUTHORIZATION).or_insert(secret_header(&format!("Bearer {secret}"))?);
        }
        Ok(Grant { secrets: vec![self.secret.clone()], serial })
    }
}

pub(crate) fn secret_header(value: &str) -> Result<HeaderValue, ModelError> {
    let mut header = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii()).ok_or_else(|| {
        let message = "the credential holds a line break or another character that a header cannot carry";
        ModelError::new(ModelErrorKind::Authentication, message)
    })?;
    header.set_sensitive(true);
    Ok(header)
}

/// Gives out credentials that may expire. The provider keeps the last one, so a source needs no cache.
#[async_trait]
pub trait CredentialSource: Send + Sync {
    /// Gets a new credential, within two minutes. However many requests wait, one call runs at a time.
    async fn fetch(&self) -> Result<Credential, ModelError>;
}

/// Authorises a request with a header.
pub(crate) enum HeaderAuth {
    Fixed(Credential),
    Fetched(Arc<dyn CredentialSource>, Box<Refreshing<Credential>>),
}

impl HeaderAuth {
    pub(crate) fn fetched(source: Arc<dyn CredentialSource>) -> Self {
        Self::Fetched(source, Box::new(Refreshing::new()))
    }
}

#[async_trait]
impl Authorize for HeaderAuth {
    async fn authorize(&self, request: &mut http::Request<Bytes>, rejected: Option<u64>) -> Result<Grant, ModelError> {
        match self {
            Self::Fixed(credential) => credential.apply(request, None),
            Self::Fetched(source, cache) => {
                let fetch = async { source.fetch().await.map(|fresh| (fresh.lifetime, fresh)) };
                let (serial, credential) = cache.get(rejected, fetch).await?;
                credential.apply(request, Some(serial))
            }
        }
    }
}
