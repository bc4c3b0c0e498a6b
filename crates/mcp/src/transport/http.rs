//! Streamable HTTP over our own client.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use agent_transport::{Body, Client, Timeouts};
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
use serde_json::json;
use sse_stream::{Sse, SseStream};

use super::MAX_MESSAGE_BYTES;
use crate::error::{Failure, FailureKind};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const QUOTED_BYTES: usize = 500;

pub(super) type Error = StreamableHttpError<Failure>;
type Headers = HashMap<HeaderName, HeaderValue>;
type EventStream = BoxStream<'static, Result<Sse, SseError>>;

pub(super) fn transport(
    client: Client,
    url: &Uri,
    headers: &HeaderMap,
    idle_timeout: Duration,
) -> impl Transport<RoleClient> + use<> {
    // By default a broken stream is tried again for ever, and a call to a dead server would wait out its time.
    let mut retries = ExponentialBackoff::default();
    retries.max_times = Some(3);
    retries.base_duration = Duration::from_millis(250);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.to_string());
    config.retry_config = Arc::new(retries);
    let remote =
        HttpClient { client, url: url.clone(), headers: headers.clone(), timeouts: Timeouts::silence(idle_timeout) };
    StreamableHttpClientTransport::with_client(remote, config)
}

#[derive(Clone)]
struct HttpClient {
    client: Client,
    url: Uri,
    headers: HeaderMap,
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
        let mut request = Request::new(body.into());
        *request.uri_mut() = self.url.clone();
        *request.method_mut() = method;
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().extend(headers);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(session) = session {
            request.headers_mut().insert(SESSION, session.parse().map_err(failed)?);
        }
        let mut response = self.client.send(request.clone(), self.timeouts).await.map_err(failed)?;
        if let Some(target) = self.redirect(&response) {
            *request.uri_mut() = target;
            response = self.client.send(request, self.timeouts).await.map_err(failed)?;
        }
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                let cause = format!("it answered HTTP {status}; give it credentials in its entry's `headers`");
                Err(Error::Client(Failure::new(FailureKind::NeedsAuth, cause)))
            }
            _ => Ok(response),
        }
    }

    /// Servers often send `/mcp` on to `/mcp/`. The headers hold credentials, so they follow to the same origin alone.
    fn redirect(&self, response: &Response<Body>) -> Option<Uri> {
        let keeps_method = matches!(response.status().as_u16(), 307 | 308);
        let mut target = header(response, &LOCATION).filter(|_| keeps_method)?.parse::<Uri>().ok()?.into_parts();
        let (scheme, authority) = (self.url.scheme()?, self.url.authority()?);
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
        let response = successful(response).await?;
        let ClientJsonRpcMessage::Request(request) = message else { return Ok(Posted::Accepted) };
        let session = header(&response, &SESSION).map(str::to_owned);
        match media_type(&response).as_str() {
            EVENTS => Ok(Posted::Sse(events(response.into_body(), Some(request.id)), session)),
            JSON => {
                let body = response.into_body().collect(MAX_MESSAGE_BYTES).await.map_err(failed)?;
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
        if response.status().is_server_error() || media_type(&response) == EVENTS {
            return Ok(events(successful(response).await?.into_body(), None));
        }
        Err(Error::ServerDoesNotSupportSse)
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

async fn successful(response: Response<Body>) -> Result<Response<Body>, Error> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let (start, _) = response.into_body().collect_prefix(QUOTED_BYTES).await.unwrap_or_default();
    Err(failed(format!("it answered HTTP {status} {}", String::from_utf8_lossy(&start).trim()).trim_end()))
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
