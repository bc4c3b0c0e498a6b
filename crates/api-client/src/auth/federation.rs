//! Keyless sign-in: a job's OIDC token is exchanged for a short-lived token of the API.

use std::{
    fs::File,
    io::{self, Read},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{ModelError, ModelErrorKind, Secrets, off_thread};
use agent_transport::{Client, Timeouts};
use async_trait::async_trait;
use http::{Request, header::CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use super::{Credential, CredentialSource, auth_error, issuer};
use crate::{
    ConfigError, Options,
    base_url::BaseUrl,
    errors,
    json::{self, non_empty},
    options::trim,
};

/// The beta that every request with an exchanged token needs.
const OAUTH_BETA: &str = "oauth-2025-04-20";
const FEDERATION_BETA: &str = "oidc-federation-2026-04-01";
const MAX_TOKEN_BYTES: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Signs in to Anthropic's API with an OIDC identity token, for [`Anthropic::federated`](crate::Anthropic::federated).
#[derive(Clone, derive_more::Debug)]
#[debug("Federation({grant})")]
#[must_use]
pub struct Federation {
    identity: Identity,
    /// The body of the exchange, less the identity token.
    grant: Value,
    secrets: Secrets,
}

#[derive(Clone)]
enum Identity {
    File(PathBuf),
    Token(SecretString),
}

impl Federation {
    /// Reads the identity token from this file for each exchange, so the file may be rewritten as tokens expire.
    pub fn token_file(path: impl Into<PathBuf>, rule_id: &str, organization_id: &str) -> Self {
        Self::new(Identity::File(path.into()), rule_id, organization_id)
    }

    /// Uses this identity token for every exchange.
    pub fn token(token: &str, rule_id: &str, organization_id: &str) -> Self {
        Self::new(Identity::Token(token.into()), rule_id, organization_id)
    }

    fn new(identity: Identity, rule_id: &str, organization_id: &str) -> Self {
        let grant = json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "federation_rule_id": trim(rule_id),
            "organization_id": trim(organization_id),
        });
        Self { identity, grant, secrets: Secrets::default() }
    }

    /// Names the service account to act as.
    pub fn service_account(mut self, id: &str) -> Self {
        self.grant["service_account_id"] = trim(id).into();
        self
    }

    /// Names the workspace, which a rule that covers several needs.
    pub fn workspace(mut self, id: &str) -> Self {
        self.grant["workspace_id"] = trim(id).into();
        self
    }

    /// Adds each identity token and access token to `secrets`, so that they are masked wherever they turn up.
    pub fn secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Makes this the credential of `options`. A token is valid only where it was issued, so `base` is the API's own.
    pub(crate) fn install(self, options: Options, base: &BaseUrl) -> Result<Options, ConfigError> {
        let host = base.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if base.uri().scheme_str() != Some("https") && !is_loopback {
            return Err(ConfigError("an identity token is sent only to an https:// base URL".to_owned()));
        }
        let (client, url) = (options.client.clone(), base.join("/v1/oauth/token"));
        let exchange = Exchange { federation: self, client, url, given: Mutex::default() };
        Ok(options.credential_source(Arc::new(exchange)).betas([OAUTH_BETA]))
    }

    async fn identity_token(&self) -> Result<String, ModelError> {
        let (text, source) = match self.identity.clone() {
            Identity::Token(token) => (Ok(token.expose_secret().to_owned()), "the identity token".to_owned()),
            Identity::File(path) => {
                let source = format!("the identity token in {}", path.display());
                (off_thread(move || read(&path)).await, source)
            }
        };
        let text = text.map_err(|cause| auth_error(format!("cannot read {source}: {cause}")))?;
        let token = trim(&text);
        if token.is_empty() || text.len() > MAX_TOKEN_BYTES || token.contains(char::is_whitespace) {
            return Err(auth_error(format!("{source} must be one JWT of up to 16 KiB")));
        }
        self.secrets.add("ANTHROPIC_IDENTITY_TOKEN", token);
        Ok(token.to_owned())
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_TOKEN_BYTES as u64 + 1).read_to_string(&mut text)?;
    Ok(text)
}

struct Exchange {
    federation: Federation,
    client: Client,
    url: String,
    /// The access token that this source gave last. Being asked again means that it is stale or was rejected.
    given: Mutex<Option<Arc<Granted>>>,
}

struct Granted {
    request: SecretString,
    token: SecretString,
    at: Instant,
    lifetime: Duration,
}

/// The API takes an identity token only once, so the clients of one process, such as a batch's, share its exchange.
static GRANTED: Mutex<Vec<Arc<Granted>>> = Mutex::const_new(Vec::new());

#[async_trait]
impl CredentialSource for Exchange {
    async fn fetch(&self) -> Result<Credential, ModelError> {
        let (identity, mut grant) = (self.federation.identity_token().await?, self.federation.grant.clone());
        grant["assertion"] = identity.as_str().into();
        let (mut all, mut given) = (GRANTED.lock().await, self.given.lock().await);
        all.retain(|granted| granted.at.elapsed() < granted.lifetime);
        let request = format!("{} {grant}", self.url);
        let known = all.iter().rfind(|granted| granted.request.expose_secret() == request).cloned();
        let granted = match known.filter(|known| given.as_ref().is_none_or(|given| !Arc::ptr_eq(given, known))) {
            Some(granted) => granted,
            None => {
                let (at, (token, lifetime)) = (Instant::now(), self.exchange(&grant, &identity).await?);
                let granted = Arc::new(Granted { request: request.into(), token, at, lifetime });
                all.push(granted.clone());
                granted
            }
        };
        let Granted { token, at, lifetime, .. } = &**given.insert(granted);
        self.federation.secrets.add("ANTHROPIC_AUTH_TOKEN", token.expose_secret());
        Ok(Credential::bearer(token.expose_secret()).valid_for(lifetime.saturating_sub(at.elapsed())))
    }
}

impl Exchange {
    async fn exchange(&self, grant: &Value, identity: &str) -> Result<(SecretString, Duration), ModelError> {
        let request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("anthropic-beta", format!("{OAUTH_BETA},{FEDERATION_BETA}"))
            .body(grant.to_string().into())
            .map_err(auth_error)?;
        let response = issuer::send(&self.client, request, Timeouts::silence(TIMEOUT)).await;
        let response = response.map_err(errors::from_transport)?;
        let (status, body) = (response.status(), json::parse(response.body()).unwrap_or_default());
        if !status.is_success() {
            let words = [&body["error_description"], &body["error"]["message"], &body["error"]];
            let words = words.into_iter().find_map(non_empty).unwrap_or("no reason was given");
            let words = errors::one_line(&words.replace(identity, "[masked]"));
            let kind =
                if issuer::is_transient(status) { ModelErrorKind::Connect } else { ModelErrorKind::Authentication };
            return Err(ModelError::new(
                kind,
                format!("the identity token was not exchanged ({status}): {words:.500}"),
            ));
        }
        let (Some(token), Some(seconds)) = (non_empty(&body["access_token"]), body["expires_in"].as_u64()) else {
            return Err(auth_error("the answer to the identity token lacks `access_token` or `expires_in`"));
        };
        Ok((token.into(), Duration::from_secs(seconds)))
    }
}
