use std::time::SystemTime;

use agent_core::{ModelError, ModelErrorKind};
use agent_transport::Client;
use async_trait::async_trait;
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use tracing::subscriber::{NoSubscriber, with_default};

use super::chain;
use crate::{
    credential::secret_header,
    endpoint::{Authorize, Grant},
    options::trim,
    refresh::Refreshing,
};

/// Where the keys that sign requests come from. `Debug` does not show them.
#[derive(Clone, Debug)]
pub struct AwsCredentials {
    keys: Option<Keys>,
    profile: Option<String>,
}

#[derive(Clone, Debug)]
struct Keys {
    id: SecretString,
    secret: SecretString,
    session_token: Option<SecretString>,
}

impl AwsCredentials {
    /// Keys that never change.
    pub fn keys(access_key_id: &str, secret_access_key: &str, session_token: Option<&str>) -> Self {
        let session_token = session_token.map(trim).filter(|token| !token.is_empty()).map(Into::into);
        let keys = Keys { id: trim(access_key_id).into(), secret: trim(secret_access_key).into(), session_token };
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
    fixed: Option<Credentials>,
    fetched: Refreshing<Credentials>,
    region: String,
    profile: Option<String>,
    client: Client,
}

impl Signer {
    pub(super) fn new(credentials: AwsCredentials, region: &str, client: Client) -> Self {
        let fixed = credentials.keys.map(|keys| {
            let token = keys.session_token.map(|token| token.expose_secret().to_owned());
            Credentials::new(keys.id.expose_secret(), keys.secret.expose_secret(), token, None, "caller")
        });
        Self { fixed, fetched: Refreshing::new(), region: region.to_owned(), profile: credentials.profile, client }
    }

    /// Signs the host, the time and the body, but no header that a proxy might rewrite.
    fn signature(
        &self,
        request: &http::Request<Bytes>,
        keys: Credentials,
    ) -> Result<Vec<(&'static str, String)>, Box<dyn std::error::Error>> {
        let identity = keys.into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name("bedrock");
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        // AWS refuses a request with a header of its own namespace that is not signed.
        let signed = request.headers().iter().filter(|(name, _)| *name == "host" || name.as_str().starts_with("x-amz"));
        let signed = signed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let url = request.uri().to_string();
        let signable = SignableRequest::new("POST", url, signed, SignableBody::Bytes(request.body()))?;
        // The signer's trace logs hold the session token.
        let (instructions, _) = with_default(NoSubscriber::new(), || sign(signable, &params))?.into_parts();
        let (headers, _) = instructions.into_parts();
        Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }
}

#[async_trait]
impl Authorize for Signer {
    async fn authorize(&self, request: &mut http::Request<Bytes>, rejected: Option<u64>) -> Result<Grant, ModelError> {
        let (serial, keys) = match &self.fixed {
            Some(keys) => (None, keys.clone()),
            None => {
                let fetch = Box::pin(chain::fetch(&self.client, &self.region, self.profile.as_deref()));
                self.fetched.get(rejected, fetch).await.map(|(serial, keys)| (Some(serial), keys))?
            }
        };
        let secrets = [keys.access_key_id(), keys.secret_access_key()].into_iter().chain(keys.session_token());
        // The signing library quotes a value that it cannot put in a header.
        let secrets = secrets.map(|secret| secret_header(secret).map(|_| secret.into())).collect::<Result<_, _>>()?;
        let signature = self.signature(request, keys).map_err(|cause| {
            ModelError::new(ModelErrorKind::Authentication, format!("cannot sign the request: {cause}"))
        })?;
        for (name, value) in signature {
            request.headers_mut().insert(name, secret_header(&value)?);
        }
        Ok(Grant { secrets, serial })
    }
}
