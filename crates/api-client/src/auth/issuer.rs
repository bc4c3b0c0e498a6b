//! Requests to the services that issue credentials.

use std::net::IpAddr;

use agent_transport::{Client, Error, Timeouts};
use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri};

const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// Sends through `client`, with its proxy and roots, unless the issuer is this machine's metadata service.
pub(crate) async fn send(client: &Client, request: Request<Bytes>, waits: Timeouts) -> Result<Response<Bytes>, Error> {
    let client = if is_metadata_service(request.uri()) { &Client::new() } else { client };
    let (head, body) = client.send(request, waits).await?.into_parts();
    Ok(Response::from_parts(head, body.collect(MAX_RESPONSE_BYTES).await?))
}

/// Whether this status means an outage of the issuer, which is retried, and not a refusal.
pub(crate) fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 429)
}

/// Through a proxy, a container's or an instance's metadata address would be the proxy's own.
fn is_metadata_service(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default();
    uri.scheme_str() == Some("http")
        && match host.trim_matches(['[', ']']).parse() {
            Ok(IpAddr::V4(address)) => address.is_link_local() || address.is_loopback(),
            Ok(IpAddr::V6(address)) => address.is_unique_local() || address.is_loopback(),
            Err(_) => host == "metadata.google.internal",
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_metadata_services_are_asked_past_the_proxy() {
        for (url, is_direct) in [
            ("http://169.254.170.2/v2/credentials", true),
            ("http://[fd00:ec2::23]/v1/credentials", true),
            ("http://metadata.google.internal/computeMetadata", true),
            ("http://10.0.0.5/token", false),
            ("http://issuer.example/token", false),
            ("https://127.0.0.1/token", false),
        ] {
            assert_eq!(super::is_metadata_service(&url.parse().unwrap()), is_direct, "{url}");
        }
    }
}
