//! OpenTelemetry's settings, from the run's own variables.

use agent_telemetry::Settings;

use crate::{Provider, secrets::masked, sources::Sources};

pub(crate) fn resolve(sources: &Sources, default_provider: Provider) -> Settings {
    masked::telemetry(&sources.secrets, |name| sources.environment.get(name).map(str::to_owned))
        .providers(move |model| Provider::from_prefix(model).unwrap_or(default_provider).info().telemetry_name)
}
