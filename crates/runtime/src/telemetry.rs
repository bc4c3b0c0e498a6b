//! OpenTelemetry, from the run's own variables.

use agent_core::Event;
use agent_telemetry::Settings;
use agent_transport::Client;

use crate::{
    Provider, SetupError,
    config::Config,
    models::{Lineup, provider_prefix},
};

pub(crate) struct Telemetry {
    /// `None` if nothing is sent, though the user has tried to turn it on.
    running: Option<agent_telemetry::Telemetry>,
    /// What the user has not been told yet.
    pub notices: Vec<String>,
}

impl Telemetry {
    pub(crate) fn see(&mut self, event: &Event) {
        if let Some(running) = &mut self.running {
            running.see(event);
        }
    }

    /// Sends what is left, and gives what the user should know.
    pub(crate) async fn flush(mut self) -> Vec<String> {
        if let Some(running) = self.running {
            self.notices.extend(running.flush().await.iter().map(|lost| format!("{lost}.")));
        }
        self.notices
    }
}

pub(crate) fn start(config: &Config, client: &Client, lineup: &Lineup) -> Result<Option<Telemetry>, SetupError> {
    let default = lineup.provider;
    let provider_of = move |model: &str| conventional_name(provider_prefix(model).unwrap_or(default));
    let settings = Settings::from_variables(|name| config.environment.get(name).map(str::to_owned))
        .secrets(config.secrets.clone())
        .providers(provider_of);
    let notices = settings.notices().to_vec();
    let running = agent_telemetry::Telemetry::start(settings, client);
    Ok((running.is_some() || !notices.is_empty()).then_some(Telemetry { running, notices }))
}

/// A provider's name in the GenAI semantic conventions.
fn conventional_name(provider: Provider) -> &'static str {
    match provider {
        Provider::Anthropic => "anthropic",
        Provider::Bedrock => "aws.bedrock",
        Provider::Vertex => "gcp.vertex_ai",
        Provider::Foundry => "azure.ai.inference",
        Provider::OpenAi => "openai",
    }
}
