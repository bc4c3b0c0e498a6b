//! OpenTelemetry's settings, from the run's own variables.

use agent_telemetry::{Settings, Telemetry};
use agent_transport::Client;

use crate::{Provider, secrets::masked, sources::Sources};

pub(crate) fn resolve(sources: &Sources, default_provider: Provider) -> Settings {
    masked::telemetry(&sources.secrets, |name| sources.environment.get(name).map(str::to_owned))
        .providers(move |model| Provider::from_prefix(model).unwrap_or(default_provider).info().telemetry_name)
}

/// `urls` holds the address of each provider in use, the default one first.
pub(crate) fn start(settings: Settings, client: &Client, urls: Vec<(Provider, String)>) -> Option<Telemetry> {
    let url_of = move |model: &str| {
        let named = Provider::from_prefix(model);
        urls.iter().find(|(provider, _)| named.is_none_or(|named| named == *provider)).map(|(_, url)| url.clone())
    };
    Telemetry::start(settings.servers(url_of), client)
}
