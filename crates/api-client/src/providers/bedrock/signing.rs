use agent_core::ModelError;
use agent_transport::Client;
use async_trait::async_trait;
use aws_credential_types::Credentials;
use bytes::Bytes;
use http::Request;

use super::chain;
use crate::{
    auth::{Authorize, CredentialCache, SentAuth, sigv4},
    options::trim,
};

/// Where the keys that sign requests come from. `Debug` does not show them.
#[derive(Clone, derive_more::Debug)]
pub struct AwsCredentials {
    #[debug(skip)]
    keys: Option<Credentials>,
    profile: Option<String>,
}

impl AwsCredentials {
    /// Keys that never change.
    pub fn keys(access_key_id: &str, secret_access_key: &str, session_token: Option<&str>) -> Self {
        let session_token = session_token.map(trim).filter(|token| !token.is_empty()).map(Into::into);
        let keys = Credentials::new(trim(access_key_id), trim(secret_access_key), session_token, None, "caller");
        Self { keys: Some(keys), profile: None }
    }

    /// AWS's own chain: variables, profiles, web identity, the container's role, then the instance's.
    ///
    /// On first use it reads the process's environment and `~/.aws`, and may ask the instance metadata service.
    pub fn default_chain() -> Self {
        Self { keys: None, profile: None }
    }

    /// The [chain](Self::default_chain), with this profile in place of the one that `AWS_PROFILE` names.
    pub fn profile(name: &str) -> Self {
        Self { keys: None, profile: Some(trim(name).to_owned()) }
    }
}

pub(super) struct Signer {
    credentials: AwsCredentials,
    cache: CredentialCache<Credentials>,
    region: String,
    client: Client,
}

impl Signer {
    pub(super) fn new(credentials: AwsCredentials, region: &str, client: Client) -> Self {
        Self { credentials, cache: CredentialCache::new(), region: region.to_owned(), client }
    }
}

#[async_trait]
impl Authorize for Signer {
    async fn authorize(&self, request: &mut Request<Bytes>, rejected: Option<u64>) -> Result<SentAuth, ModelError> {
        let (generation, keys) = match &self.credentials.keys {
            Some(keys) => (None, keys.clone()),
            None => {
                let fetch = Box::pin(chain::fetch(&self.client, &self.region, self.credentials.profile.as_deref()));
                self.cache.get(rejected, fetch).await.map(|(generation, keys)| (Some(generation), keys))?
            }
        };
        Ok(SentAuth { secrets: sigv4::sign(request, keys, &self.region, "bedrock")?, generation })
    }
}
