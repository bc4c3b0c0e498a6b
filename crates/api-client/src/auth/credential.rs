use std::{sync::Arc, time::Duration};

use agent_core::ModelError;
use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};

use super::{Authorize, CredentialCache, SentAuth, secret_header};
use crate::options::trim;

/// A key or a token. White space around it is dropped, and `Debug` does not show it.
#[derive(Clone, Debug)]
pub struct Credential {
    key: Option<SecretString>,
    bearer: Option<SecretString>,
    lifetime: Option<Duration>,
}

impl Credential {
    /// An API key, sent as `x-api-key`.
    pub fn api_key(key: impl AsRef<str>) -> Self {
        Self { key: Some(trim(key.as_ref()).into()), bearer: None, lifetime: None }
    }

    /// A token, sent as `Authorization: Bearer`.
    pub fn bearer(token: impl AsRef<str>) -> Self {
        Self { key: None, bearer: Some(trim(token.as_ref()).into()), lifetime: None }
    }

    /// A secret sent in both headers, for a server of which it is not known which one it wants.
    pub fn api_key_and_bearer(secret: impl AsRef<str>) -> Self {
        Self::api_key(&secret).with_bearer(secret)
    }

    /// Also sends this token as `Authorization: Bearer`, as a gateway in front of the API may want.
    #[must_use]
    pub fn with_bearer(self, token: impl AsRef<str>) -> Self {
        Self { bearer: Self::bearer(token).bearer, ..self }
    }

    /// Sets the credential's lifetime. A [`CredentialSource`] is asked again shortly before it ends.
    #[must_use]
    pub fn valid_for(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    fn apply(&self, request: &mut Request<Bytes>, generation: Option<u64>) -> Result<SentAuth, ModelError> {
        let headers = request.headers_mut();
        if let Some(key) = &self.key {
            headers.entry("x-api-key").or_insert(secret_header(key.expose_secret())?);
        }
        if let Some(token) = &self.bearer {
            headers.entry(AUTHORIZATION).or_insert(secret_header(&format!("Bearer {}", token.expose_secret()))?);
        }
        Ok(SentAuth { secrets: self.key.iter().chain(&self.bearer).cloned().collect(), generation })
    }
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
    Fetched(Arc<dyn CredentialSource>, Box<CredentialCache<Credential>>),
}

#[async_trait]
impl Authorize for HeaderAuth {
    async fn authorize(&self, request: &mut Request<Bytes>, rejected: Option<u64>) -> Result<SentAuth, ModelError> {
        match self {
            Self::Fixed(credential) => credential.apply(request, None),
            Self::Fetched(source, cache) => {
                let fetch = async { source.fetch().await.map(|fresh| (fresh.lifetime, fresh)) };
                let (generation, credential) = cache.get(rejected, fetch).await?;
                credential.apply(request, Some(generation))
            }
        }
    }
}
