//! Streamable HTTP over our own client.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use agent_transport::{Body, Timeouts};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
};
use rmcp::{
    ErrorData, RoleClient,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::{
        StreamableHttpClientTransport, Transport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse as Posted,
        },
    },
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use super::MAX_MESSAGE_BYTES;
use crate::{
    auth::{Challenge, Credentials},
    error::{Failure, FailureKind, is_transient},
};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const QUOTED_BYTES: usize = 500;
const MAX_ERROR_BYTES: usize = 64 * 1024;

pub(super) type Error = StreamableHttpError<Failure>;
type Headers = HashMap<HeaderName, HeaderValue>;
type EventStream = BoxStream<'static, Result<Sse, SseError>>;

pub(super) fn transport(
    credentials: Arc<Credentials>,
    stale: Arc<AtomicBool>,
    idle_timeout: Duration,
) -> impl Transport<RoleClient> + use<> {
    // By default a broken stream is tried again for ever, and a call to a dead server would wait out its time.
    let mut retries = ExponentialBackoff::default();
    retries.max_times = Some(3);
    retries.base_duration = Duration::from_millis(250);
    let mut config = StreamableHttpClientTransportConfig::with_uri(credentials.remote.url.to_string());
    config.retry_config = Arc::new(retries);
    let remote = HttpClient { credentials, stale, timeouts: Timeouts::silence(idle_timeout) };
    StreamableHttpClientTransport::with_client(remote, config)
}

#[derive(Clone)]
struct HttpClient {
    credentials: Arc<Credentials>,
    /// Set when a session is lost, since the server may have come back with other tools.
    stale: Arc<AtomicBool>,
    timeouts: Timeouts,
}

impl HttpClient {
    async fn send(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        body: String,
    ) -> Result<Response<Body>, Error> {
        let mut request = Request::new(body);
        *request.uri_mut() = self.credentials.remote.url.clone();
        *request.method_mut() = method;
        request.headers_mut().extend(headers);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(session) = session {
            request.headers_mut().insert(SESSION, session.parse().map_err(failed)?);
        }
        let response = self.send_authorized(&request).await.map_err(Error::Client)?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(self.session_expired());
        }
        Ok(response)
    }

    /// Renews the credentials once if the server refuses them.
    async fn send_authorized(&self, request: &Request<String>) -> Result<Response<Body>, Failure> {
        let is_refusal = |response: &Response<Body>| matches!(response.status().as_u16(), 401 | 403);
        let credentials = self.credentials.headers().await?;
        let mut response = self.send_with(request, &credentials).await?;
        // Some gateways refuse the optional stream whatever the credentials, and the goodbye is not worth a sign-in.
        if is_refusal(&response)
            && (request.method() == Method::POST || (request.method() == Method::GET && response.status() == 401))
            && let Some(renewed) = self.credentials.renew(&credentials, &Challenge::of(response.headers())).await?
        {
            response = self.send_with(request, &renewed).await?;
        }
        if !is_refusal(&response) {
            return Ok(response);
        }
        let (status, challenge) = (response.status(), Challenge::of(response.headers()));
        Err(self.credentials.refusal(status, &challenge, quoted(&self.error_body(response).await)))
    }

    async fn send_with(&self, request: &Request<String>, credentials: &HeaderMap) -> Result<Response<Body>, Failure> {
        let (client, mut request) = (&self.credentials.context.client, request.clone().map(Into::into));
        let own = std::mem::replace(request.headers_mut(), credentials.clone());
        request.headers_mut().extend(own);
        let response = client.send(request.clone(), self.timeouts).await?;
        let Some(target) = self.redirect(&response) else { return Ok(response) };
        *request.uri_mut() = target;
        Ok(client.send(request, self.timeouts).await?)
    }

    fn session_expired(&self) -> Error {
        self.stale.store(true, Relaxed);
        Error::SessionExpired
    }

    async fn error_body(&self, response: Response<Body>) -> String {
        let (start, _) = response.into_body().collect_prefix(MAX_ERROR_BYTES).await.unwrap_or_default();
        self.credentials.context.secrets.mask(String::from_utf8_lossy(&start).trim()).into_owned()
    }

    /// What a status other than 2xx means. From revision 2026-07-28 on, JSON-RPC errors come with a 4xx.
    async fn unsuccessful(
        &self,
        response: Response<Body>,
        id: Option<RequestId>,
        in_session: bool,
    ) -> Result<Posted, Error> {
        let (status, body) = (response.status(), self.error_body(response).await);
        let message: Value = serde_json::from_str(&body).unwrap_or_default();
        if in_session && status == StatusCode::BAD_REQUEST && is_session_lost(&message, &body) {
            return Err(self.session_expired());
        }
        match (serde_json::from_value::<ErrorData>(message["error"].clone()), id) {
            (Ok(error), id @ Some(_)) if !is_transient(status) => {
                Ok(Posted::Json(ServerJsonRpcMessage::error(error, id), None))
            }
            _ => Err(status_error(status, &body)),
        }
    }

    /// Servers often send `/mcp` on to `/mcp/`. The headers hold credentials, so they follow to the same origin alone.
    fn redirect(&self, response: &Response<Body>) -> Option<Uri> {
        let keeps_method = matches!(response.status().as_u16(), 307 | 308);
        let mut target = header(response, &LOCATION).filter(|_| keeps_method)?.parse::<Uri>().ok()?.into_parts();
        let url = &self.credentials.remote.url;
        let (scheme, authority) = (url.scheme()?, url.authority()?);
        let same_origin = target.scheme.get_or_insert_with(|| scheme.clone()) == scheme
            && target.authority.get_or_insert_with(|| authority.clone()) == authority;
        Uri::from_parts(target).ok().filter(|_| same_origin)
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Posted, Error> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let response = self.send(Method::POST, session.as_deref(), headers, serde_json::to_string(&message)?).await?;
        let id = if let ClientJsonRpcMessage::Request(request) = message { Some(request.id) } else { None };
        if !response.status().is_success() {
            return self.unsuccessful(response, id, session.is_some()).await;
        }
        if id.is_none() {
            return Ok(Posted::Accepted);
        }
        let session = header(&response, &SESSION).map(str::to_owned);
        match media_type(&response).as_str() {
            EVENTS => Ok(Posted::Sse(events(response.into_body(), id), session)),
            JSON => {
                let body = response
                    .into_body()
                    .collect(MAX_MESSAGE_BYTES)
                    .await
                    .map_err(|error| Error::Client(error.into()))?;
                Ok(Posted::Json(serde_json::from_slice(&body)?, session))
            }
            _ if response.status() == StatusCode::ACCEPTED => Ok(Posted::Accepted),
            other => Err(failed(format!("it answered with {other:?}, which is neither JSON nor an event stream"))),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send(Method::DELETE, Some(&session), headers, String::new()).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<EventStream, Error> {
        if let Some(last_event) = last_event {
            headers.insert(LAST_EVENT, last_event.parse().map_err(failed)?);
        }
        let response = self.send(Method::GET, session.as_deref(), headers, String::new()).await?;
        match response.status() {
            status if status.is_success() && media_type(&response) == EVENTS => Ok(events(response.into_body(), None)),
            status if status.is_server_error() => Err(status_error(status, &self.error_body(response).await)),
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Client(Failure::other(cause))
}

fn header<'a>(response: &'a Response<Body>, name: &HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn media_type(response: &Response<Body>) -> String {
    let essence = header(response, &CONTENT_TYPE).and_then(|value| value.split(';').next());
    essence.unwrap_or_default().trim().to_ascii_lowercase()
}

fn quoted(body: &str) -> &str {
    &body[..body.floor_char_boundary(QUOTED_BYTES)]
}

fn status_error(status: StatusCode, body: &str) -> Error {
    let kind = if is_transient(status) { FailureKind::Transient } else { FailureKind::Other };
    Error::Client(Failure::new(kind, format!("it answered HTTP {status} {}", quoted(body)).trim_end()))
}

/// Many servers answer an unknown session with 400, where the protocol has 404. Another 400 must not cost a session.
fn is_session_lost(message: &Value, body: &str) -> bool {
    let (code, text) = (message["error"]["code"].as_i64(), body.to_ascii_lowercase());
    let is_about_arguments = code == Some(-32602);
    let is_from_transport = message["id"].is_null() && matches!(code, Some(-32000 | -32001));
    is_from_transport || (!is_about_arguments && (text.contains("session") || text.contains("initiali")))
}

/// An event that is too large fails the request that the stream answers. As a broken stream, it would be fetched again.
fn events(body: Body, request: Option<RequestId>) -> EventStream {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let too_large = || format!("it sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20);
    let bytes = body.map_err(Failure::other).map(move |chunk| match chunk {
        Ok(chunk) if counter.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES => Err(Failure::other(too_large())),
        other => other,
    });
    let limited = SseStream::from_bytes_stream(bytes).map(move |event| {
        if unfinished.swap(0, Relaxed) <= MAX_MESSAGE_BYTES || event.is_ok() || request.is_none() {
            return event;
        }
        let error = ServerJsonRpcMessage::error(ErrorData::internal_error(too_large(), None), request.clone());
        Ok(Sse { data: Some(json!(error).to_string()), ..Sse::default() })
    });
    limited.boxed()
}
