use std::{sync::Arc, time::Duration};

use agent_core::{Catalog, ModelError, ModelErrorKind, Observer, Reply};
use agent_transport::{Client, Timeouts};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONTENT_TYPE, USER_AGENT},
};
use secrecy::ExposeSecret;

use crate::{
    Caching, ConfigError, Options,
    auth::{Authorize, SentAuth},
    base_url::BaseUrl,
    errors,
    stream::{self, ReplyFormat},
};

const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 2_000;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// Masking a shorter value, such as a local server's dummy key, would garble the message.
const MIN_MASKED_LENGTH: usize = 8;

/// One HTTP request in a provider's own format, before the credential is added.
pub(crate) struct WireRequest {
    pub(crate) path: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Bytes,
}

/// What all providers share: a base URL, a credential, and the HTTP exchange.
#[derive(derive_more::Debug)]
#[debug("{base}")]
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
        wire: WireRequest,
        format: ReplyFormat<'_>,
        observer: &dyn Observer,
    ) -> Result<Reply, ModelError> {
        if wire.body.len() > MAX_REQUEST_BYTES {
            let message = format!("the request takes {} bytes, and the limit is 32 MiB", wire.body.len());
            return Err(ModelError::new(ModelErrorKind::PromptTooLong { tokens: None, limit: None }, message));
        }
        let mut rejected = None;
        loop {
            let mut request = self.http_request(&wire)?;
            let sent_auth = match &self.auth {
                Some(auth) => auth.authorize(&mut request, rejected).await?,
                None => SentAuth::default(),
            };
            tracing::debug!(path = wire.path, bytes = wire.body.len(), "sending a request");
            let response = self.client.send(request, self.timeouts).await.map_err(errors::from_transport)?;
            let (head, body) = response.into_parts();
            let request_id = errors::request_id(&head.headers);
            tracing::debug!(status = head.status.as_u16(), request_id, "the server answered");
            if head.status.is_success() {
                return match stream::read(body, format, observer).await {
                    Ok(mut reply) => {
                        reply.request_id = request_id;
                        Ok(reply)
                    }
                    Err(error) => Err(self.redact(error, request_id, &sent_auth)),
                };
            }

            // The status says enough if the body never comes.
            let body = tokio::time::timeout(ERROR_BODY_TIMEOUT, body.collect_prefix(MAX_ERROR_BYTES)).await;
            let (body, _) = body.ok().and_then(Result::ok).unwrap_or_default();
            let error = errors::from_response(&head, &body, &format!("{}{}", self.base, wire.path));
            if error.kind != ModelErrorKind::Authentication || rejected.is_some() || sent_auth.generation.is_none() {
                return Err(self.redact(error, request_id, &sent_auth));
            }
            rejected = sent_auth.generation;
        }
    }

    fn http_request(&self, wire: &WireRequest) -> Result<http::Request<Bytes>, ModelError> {
        let ours = http::Request::post(self.base.join(&wire.path))
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("agent/", env!("CARGO_PKG_VERSION")));
        let ours = wire.headers.iter().fold(ours, |request, (name, value)| request.header(*name, value));
        let mut request = ours.body(wire.body.clone()).map_err(|cause| {
            ModelError::new(ModelErrorKind::InvalidRequest, format!("cannot form the request: {cause}"))
        })?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }

    /// Servers and gateways quote the URL and headers that they were sent, so errors are masked, and only then cut.
    fn redact(&self, mut error: ModelError, request_id: Option<String>, sent_auth: &SentAuth) -> ModelError {
        let custom = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let secrets =
            sent_auth.secrets.iter().map(ExposeSecret::expose_secret).chain(custom).chain(self.base.query_values());
        for secret in secrets.filter(|secret| secret.len() >= MIN_MASKED_LENGTH) {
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
