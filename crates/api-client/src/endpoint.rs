use std::{fmt, sync::Arc, time::Duration};

use agent_core::{Catalog, ModelError, ModelErrorKind, Observer, Reply};
use agent_transport::{Client, Timeouts};
use async_trait::async_trait;
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONTENT_TYPE, USER_AGENT},
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Caching, ConfigError, Options,
    base_url::BaseUrl,
    failure,
    stream::{self, Reading},
};

const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 2_000;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// Masking a shorter value, such as a local server's dummy key, would garble the message.
const SHORTEST_SECRET: usize = 8;

/// Proves who sends a request.
#[async_trait]
pub(crate) trait Authorize: Send + Sync {
    /// Adds the proof, made with another credential than the one whose serial number was `rejected`.
    async fn authorize(&self, request: &mut http::Request<Bytes>, rejected: Option<u64>) -> Result<Grant, ModelError>;
}

/// The credential that a request was sent with.
#[derive(Default)]
pub(crate) struct Grant {
    /// What a server might quote in an error.
    pub(crate) secrets: Vec<SecretString>,
    /// Set if there may be a newer credential to be had.
    pub(crate) serial: Option<u64>,
}

/// One request, in a provider's own form.
pub(crate) struct Post {
    pub(crate) path: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Bytes,
}

/// What all providers share: an address, a credential, and the exchange itself.
pub(crate) struct Endpoint {
    pub(crate) base: BaseUrl,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) betas: Vec<String>,
    pub(crate) caching: Caching,
    client: Client,
    auth: Option<Arc<dyn Authorize>>,
    headers: HeaderMap,
    timeouts: Timeouts,
}

impl Endpoint {
    pub(crate) fn new(options: Options, default_url: &str) -> Result<Self, ConfigError> {
        let Options { client, catalog, base_url, auth, header_lines, mut betas, timeouts, caching } = options;
        let mut headers = HeaderMap::new();
        for (at, line) in header_lines.iter().enumerate() {
            let (name, value) = parse_header(line)
                .ok_or_else(|| ConfigError(format!("custom header {} is not of the form `Name: Value`", at + 1)))?;
            if name == "anthropic-beta" {
                betas.push(String::from_utf8_lossy(value.as_bytes()).into_owned());
            } else {
                headers.append(name, value);
            }
        }
        let betas = betas.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|beta| !beta.is_empty());
        let betas: Vec<String> = betas.map(str::to_owned).collect();
        if let Some(odd) = betas.iter().find(|beta| !beta.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(ConfigError(format!("{odd:?} is not the name of a beta")));
        }
        let base = BaseUrl::parse(base_url.as_deref().unwrap_or(default_url))?;
        Ok(Self { base, catalog, betas, caching, client, auth, headers, timeouts })
    }

    pub(crate) fn preconnect(&self) {
        self.client.preconnect(self.base.uri());
    }

    /// Makes one attempt, and a second if the credential was rejected and can be renewed.
    pub(crate) async fn exchange(
        &self,
        post: Post,
        reading: Reading<'_>,
        observer: &dyn Observer,
    ) -> Result<Reply, ModelError> {
        if post.body.len() > MAX_REQUEST_BYTES {
            let message = format!("the request takes {} bytes, and the limit is 32 MiB", post.body.len());
            return Err(ModelError::new(ModelErrorKind::PromptTooLong { tokens: None, limit: None }, message));
        }
        let mut rejected = None;
        loop {
            let mut request = self.http_request(&post)?;
            let grant = match &self.auth {
                Some(auth) => auth.authorize(&mut request, rejected).await?,
                None => Grant::default(),
            };
            tracing::debug!(path = post.path, bytes = post.body.len(), "sending a request");
            let response = self.client.send(request, self.timeouts).await.map_err(failure::from_transport)?;
            let (head, body) = response.into_parts();
            let request_id = failure::request_id(&head.headers);
            tracing::debug!(status = head.status.as_u16(), request_id, "the server answered");
            if head.status.is_success() {
                return match stream::read(body, reading, observer).await {
                    Ok(mut reply) => {
                        reply.request_id = request_id;
                        Ok(reply)
                    }
                    Err(error) => Err(self.presentable(error, request_id, &grant)),
                };
            }

            // The status says enough if the body never comes.
            let body = tokio::time::timeout(ERROR_BODY_TIMEOUT, body.collect_prefix(MAX_ERROR_BYTES)).await;
            let (body, _) = body.ok().and_then(Result::ok).unwrap_or_default();
            let error = failure::from_response(&head, &body, &format!("{}{}", self.base, post.path));
            if error.kind != ModelErrorKind::Authentication || rejected.is_some() || grant.serial.is_none() {
                return Err(self.presentable(error, request_id, &grant));
            }
            rejected = grant.serial;
        }
    }

    fn http_request(&self, post: &Post) -> Result<http::Request<Bytes>, ModelError> {
        let ours = http::Request::post(self.base.join(&post.path))
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("agent/", env!("CARGO_PKG_VERSION")));
        let ours = post.headers.iter().fold(ours, |request, (name, value)| request.header(*name, value));
        let mut request = ours.body(post.body.clone()).map_err(|cause| {
            ModelError::new(ModelErrorKind::InvalidRequest, format!("cannot form the request: {cause}"))
        })?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }

    /// Servers and gateways quote the URL and headers that they were sent, so errors are masked, and only then cut.
    fn presentable(&self, mut error: ModelError, request_id: Option<String>, grant: &Grant) -> ModelError {
        let custom = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let secrets =
            grant.secrets.iter().map(ExposeSecret::expose_secret).chain(custom).chain(self.base.query_values());
        for secret in secrets.filter(|secret| secret.len() >= SHORTEST_SECRET) {
            error.message = error.message.replace(secret, "[masked]");
        }
        if let Some((end, _)) = error.message.char_indices().nth(MAX_ERROR_CHARS) {
            error.message.replace_range(end.., "…");
        }
        error.request_id = request_id.or(error.request_id);
        error
    }
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.base, formatter)
    }
}
