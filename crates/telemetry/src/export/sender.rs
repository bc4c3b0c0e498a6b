use std::{
    io::Write,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::async_trait;
use agent_transport::{Client, Timeouts};
use flate2::{Compression, write::GzEncoder};
use http::{
    HeaderValue, Request, Response,
    header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT},
};
use opentelemetry_http::{Bytes, HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::error::OTelSdkResult;
use parking_lot::Mutex;

use super::{Undelivered, partial_success};
use crate::settings::Destination;

const MAX_RESPONSE_BYTES: usize = 64 * 1024;
const DEFAULT_USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

/// Carries one signal's requests over our client, and remembers why any was lost.
#[derive(derive_more::Debug)]
#[debug("Sender({})", to.signal)]
pub(super) struct Sender {
    client: Client,
    to: Destination,
    /// Why the latest request failed. The exporter's own error says only "network error".
    last_error: Mutex<Option<String>>,
    /// Why data was first lost.
    first_loss: OnceLock<String>,
}

impl Sender {
    pub(super) fn new(mut client: Client, to: Destination) -> Self {
        if let Some(file) = &to.ca_file {
            client = client.with_ca_file(file);
        }
        if let Some((certificate, key)) = &to.identity {
            client = client.with_identity(certificate, key);
        }
        Self { client, to, last_error: Mutex::default(), first_loss: OnceLock::new() }
    }

    /// Sets every option that the exporter would otherwise take from this process's variables.
    pub(super) fn configure<B: WithExportConfig + WithHttpConfig>(self: &Arc<Self>, exporter: B) -> B {
        // Few and quick, since the last export keeps the program from exiting.
        let retries = RetryPolicy::recommended().with_max_retries(2).with_max_jitter(Duration::from_millis(50));
        exporter
            .with_shared_http_client(self.clone())
            .with_endpoint(self.to.endpoint.to_string())
            .with_protocol(self.to.protocol)
            .with_timeout(self.to.timeout)
            .with_retry_policy(retries)
    }

    /// Runs an export with its retries, within the signal's timeout.
    pub(super) async fn deliver(&self, export: impl Future<Output = OTelSdkResult>) {
        *self.last_error.lock() = None;
        let cause = match tokio::time::timeout(self.to.timeout, export).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => self.last_error.lock().take().unwrap_or_else(|| error.to_string()),
            Err(_) => format!("the collector did not answer in {:?}", self.to.timeout),
        };
        self.record_loss(|| cause);
    }

    pub(super) fn record_loss(&self, cause: impl FnOnce() -> String) {
        self.first_loss.get_or_init(cause);
    }

    pub(super) fn loss(&self) -> Option<Undelivered> {
        self.first_loss.get().cloned().map(|cause| Undelivered { signal: self.to.signal, cause })
    }

    /// The exporter adds the headers that this process's variables name, which may be meant for another collector.
    fn replace_headers(&self, request: &mut Request<Bytes>) {
        let headers = request.headers_mut();
        let encoding = headers.remove(CONTENT_ENCODING);
        headers.clone_from(&self.to.headers);
        headers.extend(encoding.map(|encoding| (CONTENT_ENCODING, encoding)));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(DEFAULT_USER_AGENT));
        let format = if self.to.protocol == Protocol::HttpJson { "application/json" } else { "application/x-protobuf" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(format));
    }

    fn compress(&self, request: &mut Request<Bytes>) -> std::io::Result<()> {
        if self.to.gzip && !request.headers().contains_key(CONTENT_ENCODING) {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(request.body())?;
            *request.body_mut() = encoder.finish()?.into();
            request.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(())
    }

    async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, agent_transport::Error> {
        let (head, body) = self.client.send(request, Timeouts::silence(self.to.timeout)).await?.into_parts();
        Ok(Response::from_parts(head, body.collect_prefix(MAX_RESPONSE_BYTES).await?.0))
    }
}

#[async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        self.replace_headers(&mut request);
        self.compress(&mut request)?;
        let outcome = self.exchange(request).await;
        *self.last_error.lock() = match &outcome {
            Ok(response) if response.status().is_success() => {
                if let count @ 1.. = partial_success::rejected(response.body(), self.to.protocol) {
                    self.record_loss(|| format!("the collector rejected {count} of them"));
                }
                None
            }
            // The body stays out, since a gateway may echo the credential that it rejects.
            Ok(response) => Some(format!("the collector answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        Ok(outcome?)
    }
}
