//! AWS's credential chain, on our HTTP client.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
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
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use crate::{
    auth::{auth_error, issuer},
    errors,
};

const DEFAULT_WAIT: Duration = Duration::from_secs(10);

/// Runs the whole chain anew, so that files which were rewritten since are read again.
pub(super) async fn fetch(
    client: &Client,
    region: &str,
    profile: Option<&str>,
) -> Result<(Option<Duration>, Credentials), ModelError> {
    let (client, is_down) = (client.clone(), Arc::new(AtomicBool::new(false)));
    let was_down = Arc::clone(&is_down);
    let http = http_client_fn(move |settings, _| {
        let timeouts = Timeouts::silence(settings.read_timeout().unwrap_or(DEFAULT_WAIT));
        let timeouts = timeouts.connect(settings.connect_timeout().unwrap_or(DEFAULT_WAIT));
        SharedHttpConnector::new(Connector { client: client.clone(), timeouts, is_down: Arc::clone(&is_down) })
    });
    let config = ProviderConfig::without_region().with_http_client(http);
    let mut chain = DefaultCredentialsChain::builder().configure(config).region(Region::new(region.to_owned()));
    if let Some(profile) = profile {
        chain = chain.profile_name(profile);
    }
    // The SDK's trace logs hold the bodies of requests, and so the tokens in them.
    let unlogged = async { chain.build().await.provide_credentials().await }.with_subscriber(NoSubscriber::new());
    let keys = unlogged.await.map_err(|cause| to_model_error(cause, was_down.load(Ordering::Relaxed)))?;
    Ok((keys.expiry().map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default()), keys))
}

fn to_model_error(cause: CredentialsError, issuer_was_down: bool) -> ModelError {
    if matches!(cause, CredentialsError::CredentialsNotLoaded(_)) {
        let message = "no AWS credentials were found: set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID and \
                       AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN";
        return auth_error(message);
    }
    let mut message = "cannot get AWS credentials".to_owned();
    let mut is_transient = issuer_was_down || matches!(cause, CredentialsError::ProviderTimedOut(_));
    for cause in std::iter::successors(Some(&cause as &(dyn Error + 'static)), |&cause| cause.source()) {
        let text = errors::one_line(&cause.to_string());
        if !message.contains(&text) {
            message = format!("{message}: {text}");
        }
        // A transport error's message already names its root cause.
        if let Some(transport) = cause.downcast_ref::<agent_transport::Error>() {
            is_transient |= transport.is_transient();
            break;
        }
    }
    ModelError::new(if is_transient { ModelErrorKind::Connect } else { ModelErrorKind::Authentication }, message)
}

#[derive(Clone, Debug)]
struct Connector {
    client: Client,
    timeouts: Timeouts,
    /// Whether the last response was a transient failure, which the SDK's errors do not distinguish from a refusal.
    is_down: Arc<AtomicBool>,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { client, timeouts, is_down } = self.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|cause| ConnectorError::user(cause.into()))?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let response = issuer::send(&client, request, timeouts).await.map_err(connector_error)?;
            // STS throttles with a 400.
            let is_throttled = memchr::memmem::find(response.body(), b"<Code>Throttling").is_some();
            is_down.store(issuer::is_transient(response.status()) || is_throttled, Ordering::Relaxed);
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|cause| ConnectorError::other(cause.into(), None))
        })
    }
}

fn connector_error(cause: agent_transport::Error) -> ConnectorError {
    match cause.kind() {
        ErrorKind::Timeout => ConnectorError::timeout(cause.into()),
        _ if cause.is_transient() => ConnectorError::io(cause.into()),
        _ => ConnectorError::other(cause.into(), None),
    }
}
