use std::{error::Error as _, net::IpAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::{Request, Response, Uri, header::PROXY_AUTHORIZATION};
use http_body_util::Full;
use hyper_util::client::legacy::{self, connect::capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use crate::connector::Connector;
use crate::dial::{Dialer, connect_timeout, host_and_port, is_https};
use crate::proxy::Proxies;
use crate::tls::Tls;
use crate::{Body, Error, ErrorKind, Timeouts};

/// An HTTP client. Clones are cheap and share their connections.
#[derive(Clone, derive_more::Debug)]
#[debug("Client {{ .. }}")]
pub struct Client {
    pool: Arc<legacy::Client<Connector, Full<Bytes>>>,
    connector: Connector,
}

impl Client {
    /// A client that uses no proxy and trusts the system's roots.
    pub fn new() -> Self {
        Self::from_dialer(Dialer::default())
    }

    /// Starts a client with proxies or further roots.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    fn from_dialer(dialer: Dialer) -> Self {
        let connector = Connector::new(dialer);
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            // Without pings, every retry would go down the same dead HTTP/2 connection.
            .http2_keep_alive_interval(Duration::from_secs(30))
            .build(connector.clone());
        Self { pool: Arc::new(pool), connector }
    }

    /// A client like this one, with connections of its own, that connects to a host only if
    /// `allows` accepts every address of it. IPv4-mapped addresses are given as IPv4.
    ///
    /// The addresses judged are the ones connected to. A proxy does its own look-up, so there the
    /// guard judges what the name resolves to here, if anything, and never the proxy's address.
    #[must_use]
    pub fn with_address_guard(&self, allows: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Self {
        Self::from_dialer(Dialer { guard: Some(Arc::new(allows)), ..Dialer::clone(&self.connector.dialer) })
    }

    /// A client like this one, with connections of its own, that also trusts the certificates in this PEM file.
    #[must_use]
    pub fn with_ca_file(&self, path: impl Into<PathBuf>) -> Self {
        self.with_tls(self.connector.dialer.tls.with_ca_file(path.into()))
    }

    /// A client like this one, with connections of its own, that shows this certificate to a server that asks for one.
    /// Both files are PEM, and are read on first HTTPS use.
    #[must_use]
    pub fn with_identity(&self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.with_tls(self.connector.dialer.tls.with_identity(certificate.into(), key.into()))
    }

    fn with_tls(&self, tls: Tls) -> Self {
        Self::from_dialer(Dialer { tls: Arc::new(tls), ..Dialer::clone(&self.connector.dialer) })
    }

    /// Starts to connect to `uri`'s server in the background, for the first request to use.
    /// Sends no request. If the connection fails, or is closed or 20 s old by then, that request opens its own.
    pub fn preconnect(&self, uri: &Uri) {
        if check_url(uri).is_ok() {
            self.connector.preconnect(uri);
        }
    }

    /// Reads the CA files now, so that a bad one is found before any request. The system's roots stay unread.
    pub async fn check_ca_files(&self) -> Result<(), Error> {
        self.connector.dialer.tls.check_ca_files().await
    }

    /// The URL of the proxy that carries requests to `uri`, without its credentials.
    pub fn proxy_for(&self, uri: &Uri) -> Option<String> {
        let proxy = self.connector.dialer.proxies.route(uri)?;
        Some(proxy.uri().to_string())
    }

    /// Opens a stream of bytes to the server of an `https` URL, through the proxy if there is one, and starts no TLS.
    pub async fn tunnel(
        &self,
        uri: &Uri,
        timeouts: Timeouts,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        check_url(uri)?;
        let connected = timeout(timeouts.connect, self.connector.dialer.connect_plain(uri)).await;
        Ok(connected.map_err(|_| connect_timeout(uri, timeouts.connect))??.into_io())
    }

    /// Sends `request` and returns once the response's headers are in, whatever its status.
    pub async fn send(&self, request: Request<Bytes>, timeouts: Timeouts) -> Result<Response<Body>, Error> {
        let uri = request.uri().clone();
        check_url(&uri)?;
        let mut request = request.map(Full::new);
        if !is_https(&uri)
            && let Some(proxy) = self.connector.dialer.proxies.route(&uri)
            && let Some(credentials) = proxy.basic_auth()
        {
            let headers = request.headers_mut();
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }

        let mut capture = capture_connection(&mut request);
        let connected = pin!(async move { drop(capture.wait_for_connection_metadata().await) });
        let connecting = select(self.pool.request(request), connected);
        let outcome = match timeout(timeouts.connect, connecting).await {
            Err(_) => return Err(connect_timeout(&uri, timeouts.connect)),
            Ok(Either::Left((outcome, _))) => outcome,
            Ok(Either::Right(((), answer))) => (timeout(timeouts.first_byte, answer).await)
                .map_err(|_| first_byte_timeout(&uri, timeouts.first_byte))?,
        };
        let response = outcome.map_err(|cause| send_error(&uri, cause))?;
        Ok(response.map(|incoming| Body::new(incoming, timeouts.idle)))
    }
}

fn check_url(uri: &Uri) -> Result<(), Error> {
    let has_host = uri.host().is_some_and(|host| !host.is_empty());
    if has_host && matches!(uri.scheme_str(), Some("http" | "https")) {
        return Ok(());
    }
    let message = "the URL must start with http:// or https:// and name a host";
    Err(Error::new(ErrorKind::Invalid, message))
}

fn first_byte_timeout(uri: &Uri, limit: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("the request timed out: {} gave no answer in {limit:?}", host_and_port(uri)))
}

fn send_error(uri: &Uri, cause: legacy::Error) -> Error {
    let from_dialer = cause.source().and_then(|source| source.downcast_ref()).cloned();
    from_dialer.unwrap_or_else(|| {
        let what = format!("the connection to {} broke", host_and_port(uri));
        Error::caused(ErrorKind::Broken, &what, cause)
    })
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

/// Settings for a [`Client`]. An empty proxy URL means no proxy.
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct ClientBuilder {
    #[debug(skip)]
    proxies: Proxies,
    ca_files: Vec<PathBuf>,
}

impl ClientBuilder {
    /// The proxy for `http` URLs, as `[http[s]://][user:password@]host[:port]`.
    pub fn http_proxy(mut self, url: impl AsRef<str>) -> Self {
        self.proxies.http = url.as_ref().trim().to_owned();
        self
    }

    /// The proxy for `https` URLs, in the form of [`Self::http_proxy`].
    pub fn https_proxy(mut self, url: impl AsRef<str>) -> Self {
        self.proxies.https = url.as_ref().trim().to_owned();
        self
    }

    /// Hosts to reach directly, as in `NO_PROXY`: domains (with their subdomains), addresses,
    /// CIDR ranges or `*`, separated by commas or spaces. A domain or address may name a port.
    pub fn no_proxy(mut self, list: impl AsRef<str>) -> Self {
        self.proxies.no_proxy = list.as_ref().to_owned();
        self
    }

    /// Also trusts the certificates in this PEM file (16 MiB at most), read on first HTTPS use.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_files.push(path.into());
        self
    }

    /// Fails if a proxy's URL cannot be used. Does no I/O.
    pub fn build(self) -> Result<Client, Error> {
        self.proxies.validate()?;
        Ok(Client::from_dialer(Dialer { proxies: self.proxies, tls: Arc::new(Tls::new(self.ca_files)), guard: None }))
    }
}
