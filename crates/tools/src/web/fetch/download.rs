//! One GET, and the redirects that need no new permission.

use agent_transport::{Client, Error, ErrorKind, Timeouts};
use http::{HeaderName, Request, StatusCode, header};
use url::Url;

use super::{has_credentials, host_of};

pub(super) const MAX_BYTES: usize = 5 << 20;
const MAX_REDIRECTS: usize = 10;

pub(super) struct Download {
    /// The final URL, after any redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) content_type: String,
    pub(super) body: Vec<u8>,
    /// Whether the body was cut at `MAX_BYTES`.
    pub(super) is_cut: bool,
}

pub(super) async fn get(client: &Client, mut url: Url) -> Result<Download, String> {
    for _ in 0..=MAX_REDIRECTS {
        let request = Request::get(url.as_str())
            .header(header::USER_AGENT, concat!("agent/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
            .header(header::ACCEPT_ENCODING, "identity")
            .body(Default::default())
            .map_err(|error| format!("Invalid URL: {error}."))?;
        let response = client.send(request, Timeouts::default()).await.map_err(|error| explain(&url, &error))?;
        let (head, body) = response.into_parts();
        let field = |name: HeaderName| head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        if let Some(location) = field(header::LOCATION).filter(|_| head.status.is_redirection()) {
            url = redirected(&url, &location)?;
            continue;
        }
        if let Some(coding) = field(header::CONTENT_ENCODING).filter(|coding| !coding.eq_ignore_ascii_case("identity"))
        {
            return Err(format!("{url} came compressed ({coding:.40}), which WebFetch does not read."));
        }
        let content_type = field(header::CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        let (body, is_cut) = body.collect_prefix(MAX_BYTES).await.map_err(|error| explain(&url, &error))?;
        return Ok(Download { url, status: head.status, content_type, body: body.into(), is_cut });
    }
    Err(format!("Gave up after {MAX_REDIRECTS} redirects, at {url}."))
}

/// Where a redirect leads, if that is the same server or the same host by HTTPS.
fn redirected(from: &Url, location: &str) -> Result<Url, String> {
    let mut to = from.join(location).map_err(|error| format!("{from} redirects to an invalid URL: {error}."))?;
    to.set_fragment(None);
    let is_upgrade = to.scheme() == "https" && to.host() == from.host() && (from.port(), to.port()) == (None, None);
    if (to.origin() == from.origin() || is_upgrade) && !has_credentials(&to) {
        return Ok(to);
    }
    Err(format!("{from} redirects to another site, which was not fetched. If you want it, call WebFetch with {to}"))
}

fn explain(url: &Url, error: &Error) -> String {
    match error.kind() {
        ErrorKind::AddressRefused => format!(
            "Not fetched: {error}. A private address needs an allow rule that names the host: WebFetch(domain:{}).",
            host_of(url)
        ),
        _ => format!("Cannot fetch {url}: {error}."),
    }
}

#[cfg(test)]
mod tests {
    use super::redirected;

    #[test]
    fn a_redirect_is_followed_on_the_same_server_or_up_to_https() {
        let follows = |from: &str, to| redirected(&from.parse().unwrap(), to).is_ok();
        for to in ["/b", "../c?d", "//A.test/b", "http://a.test:80/b", "https://a.test/b"] {
            assert!(follows("http://a.test/a", to), "{to}");
        }
        for to in ["//b.test/", "http://www.a.test/", "http://a.test:81/", "http://me@a.test/", "file:///b"] {
            assert!(!follows("http://a.test/a", to), "{to}");
        }
        assert!(!follows("https://a.test/", "http://a.test/"));
    }
}
