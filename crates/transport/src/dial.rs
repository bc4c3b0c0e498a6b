use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::try_join;
use http::Uri;
use hyper_util::{client::legacy::connect::HttpConnector, client::legacy::connect::dns::Name};
use tower_service::Service;

use crate::connection::Connection;
use crate::proxy::{self, Proxies};
use crate::tls::{self, Tls};
use crate::{Error, ErrorKind};

/// Bounds every attempt to connect, including background ones that no request waits for.
const MAX_CONNECT_TIME: Duration = Duration::from_secs(120);

pub(crate) type AddressGuard = Arc<dyn Fn(IpAddr) -> bool + Send + Sync>;

/// Opens connections: look-up, guard, TCP, proxy and TLS.
#[derive(Clone, Default)]
pub(crate) struct Dialer {
    pub(crate) proxies: Proxies,
    pub(crate) tls: Arc<Tls>,
    pub(crate) guard: Option<AddressGuard>,
}

impl Dialer {
    pub(crate) async fn dial(&self, uri: &Uri) -> Result<Connection, Error> {
        let connecting = async {
            if !is_https(uri) {
                return self.connect_plain(uri).await;
            }
            let (config, plain) = try_join(self.tls.config(), self.connect_plain(uri)).await?;
            tls::handshake(config, plain, bare_host(uri), &["h2", "http/1.1"]).await
        };
        let bounded = tokio::time::timeout(MAX_CONNECT_TIME, connecting).await;
        bounded.map_err(|_| connect_timeout(uri, MAX_CONNECT_TIME))?
    }

    /// Connects directly or through the proxy, up to the point where TLS or HTTP with `uri`'s server can start.
    pub(crate) async fn connect_plain(&self, uri: &Uri) -> Result<Connection, Error> {
        let Some(proxy) = self.proxies.route(uri) else {
            let addresses = resolve(uri).await?;
            self.check_guard(uri, &addresses)?;
            return tcp(uri, addresses, "cannot connect to").await;
        };
        // Behind a proxy, outside names often do not resolve here at all.
        if self.guard.is_some()
            && let Ok(addresses) = resolve(uri).await
        {
            self.check_guard(uri, &addresses)?;
        }
        let via = proxy.uri();
        let mut connection = tcp(via, resolve(via).await?, "cannot connect to the proxy").await?;
        if is_https(via) {
            let config = self.tls.config().await?;
            connection = tls::handshake(config, connection, bare_host(via), &["http/1.1"]).await?;
        }
        if is_https(uri) { proxy::tunnel(connection, &proxy, uri).await } else { Ok(connection.forwarding()) }
    }

    fn check_guard(&self, uri: &Uri, addresses: &[SocketAddr]) -> Result<(), Error> {
        let Some(allows) = &self.guard else {
            return Ok(());
        };
        let mut ips = addresses.iter().map(|address| address.ip().to_canonical());
        match ips.find(|&ip| !allows(ip)) {
            None => Ok(()),
            Some(ip) => Err(Error::new(
                ErrorKind::AddressRefused,
                format!("{} is at {ip}, which is not allowed", bare_host(uri)),
            )),
        }
    }
}

async fn resolve(uri: &Uri) -> Result<Vec<SocketAddr>, Error> {
    let host = bare_host(uri);
    let found = tokio::net::lookup_host((host, port(uri))).await;
    found
        .map(Iterator::collect)
        .map_err(|cause| Error::caused(ErrorKind::Connect, &format!("cannot find {host}"), cause))
}

async fn tcp(uri: &Uri, addresses: Vec<SocketAddr>, what: &str) -> Result<Connection, Error> {
    let mut connector = HttpConnector::new_with_resolver(Resolved(addresses));
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(Duration::from_secs(30)));
    let what = format!("{what} {}", host_and_port(uri));
    let stream = connector.call(uri.clone()).await;
    let stream = stream.map_err(|cause| Error::caused(ErrorKind::Connect, &what, cause))?;
    Ok(Connection::new(stream.into_inner()))
}

/// Hands hyper the very addresses that the guard saw; a second look-up could give others.
#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}

pub(crate) fn connect_timeout(uri: &Uri, limit: Duration) -> Error {
    Error::new(ErrorKind::Connect, format!("connecting to {} timed out after {limit:?}", host_and_port(uri)))
}

pub(crate) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

pub(crate) fn port(uri: &Uri) -> u16 {
    let default = if is_https(uri) { 443 } else { 80 };
    uri.port_u16().unwrap_or(default)
}

pub(crate) fn host_and_port(uri: &Uri) -> String {
    format!("{}:{}", uri.host().unwrap_or_default(), port(uri))
}

fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
