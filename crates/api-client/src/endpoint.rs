use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use agent_core::{Catalog, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, RequestPurpose};
use agent_transport::{Client, Timeouts};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONTENT_TYPE, USER_AGENT},
};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use crate::{
    Caching, ConfigError, Options,
    auth::{Authorize, SentAuth},
    base_url::BaseUrl,
    errors, json,
    quirks::{Quirks, Sent},
    resolved_model::ResolvedModel,
    stream::{self, ReplyFormat},
};

const MAX_REQUEST_BYTES: usize = 32 << 20;
/// How often one call is sent again in a form that the server asked for.
const MAX_ADAPTATIONS: usize = 8;
const COUNT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 2_000;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// Masking a shorter value, such as a local server's dummy key, would garble the message.
const MIN_MASKED_LENGTH: usize = 8;

/// One HTTP request in a provider's own format, before the credential is added.
#[derive(Default, PartialEq)]
pub(crate) struct WireRequest {
    pub(crate) path: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    /// The betas that the headers or the body ask for.
    pub(crate) betas: Vec<String>,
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
    pub(crate) streams_tool_input: bool,
    pub(crate) server_fallback: bool,
    pub(crate) max_request_bytes: usize,
    /// Whether the server rejects a request whose prompt and `max_tokens` together exceed the context window.
    pub(crate) reply_shares_window: bool,
    /// By the model's name.
    quirks: Mutex<HashMap<String, Quirks>>,
    notices: Mutex<HashSet<String>>,
    cannot_count: AtomicBool,
    client: Client,
    auth: Option<Arc<dyn Authorize>>,
    headers: HeaderMap,
    timeouts: Timeouts,
}

impl Endpoint {
    pub(crate) fn new(options: Options, default_url: &str) -> Result<Self, ConfigError> {
        let Options { client, catalog, base_url, auth, header_lines, mut betas, timeouts, caching, .. } = options;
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
        Ok(Self {
            base,
            catalog,
            betas,
            caching,
            streams_tool_input: options.streams_tool_input,
            server_fallback: options.server_fallback,
            max_request_bytes: MAX_REQUEST_BYTES,
            reply_shares_window: false,
            quirks: Mutex::default(),
            notices: Mutex::default(),
            cannot_count: AtomicBool::new(false),
            client,
            auth,
            headers,
            timeouts,
        })
    }

    pub(crate) fn preconnect(&self) {
        self.client.preconnect(self.base.uri());
    }

    pub(crate) fn quirks(&self, model: &ResolvedModel) -> Quirks {
        self.quirks.lock().get(&model.name).cloned().unwrap_or_default()
    }

    /// Gives the user this notice, unless it has been given.
    pub(crate) async fn notice(&self, text: String, observer: &dyn Observer) {
        let is_new = self.notices.lock().insert(text.clone());
        if is_new {
            observer.observe(ModelEvent::Notice(text)).await;
        }
    }

    /// Sends what `write` makes of a `max_tokens` and the server's quirks, and sends it again for as long as an error
    /// teaches how to write it differently. A lesson is kept only once it has led to a reply.
    pub(crate) async fn call<'a>(
        &self,
        request: &Request,
        model: &ResolvedModel,
        observer: &dyn Observer,
        write: impl Fn(u64, &Quirks) -> (WireRequest, ReplyFormat<'a>),
    ) -> Result<Reply, ModelError> {
        let known = self.quirks(model);
        known.check_room(request)?;
        if request.effort.is_some() && model.facts.effort_levels.is_empty() && request.purpose == RequestPurpose::Main {
            self.notice(format!("No effort is sent to {}, whose effort levels are not known.", model.name), observer)
                .await;
        }
        let (wanted, mut quirks) = (request.max_tokens.min(model.facts.max_output), known.clone());
        let window = self.reply_shares_window.then_some(model.facts.context_window);
        let mut prompt_tokens = request.size.total().saturating_add(request.size.estimated / 4);
        let mut rejected: Option<(WireRequest, ModelError)> = None;
        let mut adaptations = 0;
        loop {
            let max_tokens = quirks.max_tokens(wanted, prompt_tokens, window);
            let (wire, format) = write(max_tokens, &quirks);
            if let Some((_, error)) = rejected.take_if(|(sent, _)| *sent == wire || adaptations > MAX_ADAPTATIONS) {
                return Err(error);
            }
            match self.exchange(&wire, format, observer).await {
                // An HTTP error means that nothing was streamed or billed.
                Err(mut error) if matches!(error.status, Some(400 | 413 | 422 | 429)) => {
                    quirks
                        .learn(&mut error, Sent { max_tokens, betas: &wire.betas, prompt_tokens: &mut prompt_tokens });
                    (rejected, adaptations) = (Some((wire, error)), adaptations + 1);
                }
                Ok(reply) if adaptations > 0 => {
                    for loss in quirks.losses_since(&known) {
                        let text = format!("The server rejects {loss} for {}, so the run goes on without.", model.name);
                        self.notice(text, observer).await;
                    }
                    self.quirks.lock().insert(model.name.clone(), quirks);
                    return Ok(reply);
                }
                outcome => return outcome,
            }
        }
    }

    /// Asks for a count of tokens, which is in this field of the answer. A server without the route is asked only once.
    pub(crate) async fn count(&self, field: &str, write: impl FnOnce() -> WireRequest) -> Option<u64> {
        if self.cannot_count.load(Ordering::Relaxed) {
            return None;
        }
        let asking = async {
            let mut request = self.http_request(&write()).ok()?;
            if let Some(auth) = &self.auth {
                auth.authorize(&mut request, None).await.ok()?;
            }
            let (head, body) = self.client.send(request, self.timeouts).await.ok()?.into_parts();
            tracing::debug!(status = head.status.as_u16(), "the server answered a request for a count");
            if matches!(head.status.as_u16(), 403..=405 | 501) {
                self.cannot_count.store(true, Ordering::Relaxed);
            }
            json::parse(&body.collect(MAX_ERROR_BYTES).await.ok()?).ok()?[field].as_u64()
        };
        let answer = tokio::time::timeout(COUNT_TIMEOUT, asking).await;
        self.cannot_count.fetch_or(answer.is_err(), Ordering::Relaxed);
        answer.ok().flatten()
    }

    /// Makes one attempt, and a second if the credential was rejected and can be renewed.
    async fn exchange(
        &self,
        wire: &WireRequest,
        format: ReplyFormat<'_>,
        observer: &dyn Observer,
    ) -> Result<Reply, ModelError> {
        let (bytes, limit) = (wire.body.len(), self.max_request_bytes);
        if bytes > limit {
            let message = format!("the request takes {bytes} bytes, and the provider's limit is {limit}");
            return Err(ModelError::new(ModelErrorKind::PromptTooLong { tokens: None, limit: None }, message));
        }
        let mut rejected = None;
        loop {
            let mut request = self.http_request(wire)?;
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
