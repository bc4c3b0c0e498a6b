//! AWS's credential chain, on our HTTP client.

use std::{
    net::IpAddr,
    time::{Duration, SystemTime},
};

use agent_core::{ModelError, ModelErrorKind};
use agent_transport::{Client, ErrorKind, Timeouts};
use aws_config::{Region, default_provider::credentials::DefaultCredentialsChain, provider_config::ProviderConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;

use crate::failure;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const DEFAULT_WAIT: Duration = Duration::from_secs(10);

/// Runs the whole chain anew, so that files which were rewritten since are read again.
pub(super) async fn fetch(client: &Client, region: &str) -> Result<(Option<Duration>, Credentials), ModelError> {
    let client = client.clone();
    let http = http_client_fn(move |settings, _| {
        let timeouts = Timeouts::silence(settings.read_timeout().unwrap_or(DEFAULT_WAIT));
        let timeouts = timeouts.connect(settings.connect_timeout().unwrap_or(DEFAULT_WAIT));
        SharedHttpConnector::new(Connector { client: client.clone(), timeouts })
    });
    let config = ProviderConfig::without_region().with_http_client(http);
    let chain = DefaultCredentialsChain::builder().configure(config).region(Region::new(region.to_owned()));
    let keys = chain.build().await.provide_credentials().await.map_err(explain)?;
    Ok((keys.expiry().map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default()), keys))
}

fn explain(cause: CredentialsError) -> ModelError {
    if matches!(cause, CredentialsError::CredentialsNotLoaded(_)) {
        let message = "no AWS credentials were found: set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID and \
                       AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN";
        return ModelError::new(ModelErrorKind::Authentication, message);
    }
    let is_passing =
        failure::causes(&cause).filter_map(|cause| cause.downcast_ref()).any(agent_transport::Error::is_transient);
    failure::no_credential("AWS", &cause, is_passing || matches!(cause, CredentialsError::ProviderTimedOut(_)))
}

#[derive(Clone, Debug)]
struct Connector {
    client: Client,
    timeouts: Timeouts,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { client, timeouts } = self.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|cause| ConnectorError::user(cause.into()))?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let client = if is_on_this_link(request.uri()) { Client::new() } else { client };
            let (head, body) = client.send(request, timeouts).await.map_err(connector_error)?.into_parts();
            let body = body.collect(MAX_RESPONSE_BYTES).await.map_err(connector_error)?;
            HttpResponse::try_from(http::Response::from_parts(head, SdkBody::from(body)))
                .map_err(|cause| ConnectorError::other(cause.into(), None))
        })
    }
}

/// Through a proxy, a container's or an instance's metadata address would be the proxy's own.
fn is_on_this_link(uri: &http::Uri) -> bool {
    let address = uri.host().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
    uri.scheme_str() == Some("http")
        && address.is_some_and(|address| match address {
            IpAddr::V4(address) => address.is_link_local() || address.is_loopback(),
            IpAddr::V6(address) => address.is_unique_local() || address.is_loopback(),
        })
}

fn connector_error(cause: agent_transport::Error) -> ConnectorError {
    match cause.kind() {
        ErrorKind::Timeout => ConnectorError::timeout(cause.into()),
        _ if cause.is_transient() => ConnectorError::io(cause.into()),
        _ => ConnectorError::other(cause.into(), None),
    }
}
