use bytes::Bytes;
use futures_util::future::try_join;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, StatusCode, Uri};
use http_body_util::Empty;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;

use crate::connection::Connection;
use crate::dial::{host_and_port, port};
use crate::{Error, ErrorKind};

/// Which proxy, if any, carries requests to a URL.
#[derive(Clone, Default)]
pub(crate) struct Proxies {
    pub(crate) http: String,
    pub(crate) https: String,
    pub(crate) no_proxy: String,
}

impl Proxies {
    /// The matcher ignores a URL that it cannot use, which would send traffic past the proxy.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (name, url) in [("HTTP", &self.http), ("HTTPS", &self.https)] {
            let probe = Uri::from_static("http://example.invalid");
            let parsed = Matcher::builder().http(url).build().intercept(&probe);
            let usable = parsed.is_some_and(|proxy| {
                matches!(proxy.uri().scheme_str(), Some("http" | "https")) && !proxy.uri().to_string().contains('@')
            });
            if !url.is_empty() && !usable {
                let message = format!(
                    "the {name} proxy must be http[s]://[user:password@]host[:port], \
                     with the user and password percent-encoded"
                );
                return Err(Error::new(ErrorKind::Invalid, message));
            }
        }
        Ok(())
    }

    pub(crate) fn route(&self, uri: &Uri) -> Option<Intercept> {
        if self.http.is_empty() && self.https.is_empty() {
            return None;
        }
        // The matcher knows no ports, spaces or `*.`, and its `*` leaves addresses out.
        let hosts: Vec<_> = (self.no_proxy.split(|c: char| c == ',' || c.is_whitespace()))
            .filter_map(|entry| host_for_port(entry, port(uri)))
            .map(|host| host.strip_prefix("*.").unwrap_or(host))
            .map(|host| host.trim_matches(['[', ']']))
            .collect();
        if hosts.contains(&"*") {
            return None;
        }
        let matcher = Matcher::builder().http(&self.http).https(&self.https);
        matcher.no(hosts.join(",")).build().intercept(uri)
    }
}

/// The host part of a `NO_PROXY` entry, unless the entry names another port.
fn host_for_port(entry: &str, port: u16) -> Option<&str> {
    match entry.rsplit_once(':') {
        Some((host, named)) if host.ends_with(']') || !host.contains(':') => {
            (named.parse() == Ok(port)).then_some(host)
        }
        _ => Some(entry),
    }
}

/// Asks the proxy at the other end of `connection` for a tunnel to `target`. hyper-util's `Tunnel` is not used, since
/// its errors lack the proxy's status, which decides whether to retry.
pub(crate) async fn tunnel(connection: Connection, proxy: &Intercept, target: &Uri) -> Result<Connection, Error> {
    let target = host_and_port(target);
    let what = format!("the proxy {} opened no tunnel to {target}", host_and_port(proxy.uri()));
    let failed = |cause: hyper::Error| Error::caused(ErrorKind::Connect, &what, cause);

    let mut request = Request::connect(&target).header(HOST, &target);
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request =
        (request.body(Empty::<Bytes>::new())).map_err(|cause| Error::caused(ErrorKind::Invalid, &what, cause))?;
    let mut http1 = hyper::client::conn::http1::Builder::new();
    let handshake = http1.title_case_headers(true).handshake(connection);
    let (mut sender, driver) = handshake.await.map_err(failed)?;

    let exchange = async {
        let response = sender.send_request(request).await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(refusal(&what, response.status()));
        }
        hyper::upgrade::on(response).await.map_err(failed)
    };
    let driver = async { driver.with_upgrades().await.map_err(failed) };
    let (upgraded, ()) = try_join(exchange, driver).await?;
    Ok(Connection::new(TokioIo::new(upgraded)))
}

fn refusal(what: &str, status: StatusCode) -> Error {
    let (kind, hint) = match status.as_u16() {
        401 | 407 => (ErrorKind::Proxy, "; check the proxy's user and password"),
        408 | 429 | 500.. => (ErrorKind::Connect, ""),
        _ => (ErrorKind::Proxy, ""),
    };
    Error::new(kind, format!("{what}: {status}{hint}"))
}
