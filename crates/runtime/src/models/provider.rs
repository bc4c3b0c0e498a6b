//! Each provider's address and credential, from its variables.

use std::sync::Arc;

use agent_api_client::{Anthropic, Credential, Foundry, OpenAi, Options};
use agent_core::{Catalog, Model};
use agent_process::Launcher;
use agent_transport::{Client, Timeouts};

use super::key_helper::{DEFAULT_LIFETIME, KeyHelper};
use crate::{Provider, SetupError, config::Config, error::About};

const SWITCHES: [(&str, Provider); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", Provider::Bedrock),
    ("CLAUDE_CODE_USE_VERTEX", Provider::Vertex),
    ("CLAUDE_CODE_USE_FOUNDRY", Provider::Foundry),
];
const NO_CREDENTIAL: &str = "none";

impl Provider {
    /// Its name in flags, and before the colon in `provider:model`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Bedrock => "bedrock",
            Self::Vertex => "vertex",
            Self::Foundry => "foundry",
            Self::OpenAi => "openai",
        }
    }
}

pub(super) fn chosen(config: &Config) -> Result<Option<Provider>, SetupError> {
    let mut switched_on = SWITCHES.iter().filter(|(name, _)| config.environment.is_on(name));
    match (config.options.provider, switched_on.next(), switched_on.next()) {
        (Some(provider), ..) => Ok(Some(provider)),
        (None, Some((one, _)), Some((other, _))) => {
            Err(SetupError::new(format!("{one} and {other}"), "both are set; unset one, or choose with --provider"))
        }
        (None, only, _) => Ok(only.map(|(_, provider)| *provider)),
    }
}

/// A provider, ready to be called.
#[derive(Clone)]
pub(crate) struct Connection {
    pub model: Arc<dyn Model>,
    pub endpoint: String,
    /// Where the credential comes from.
    pub credential: &'static str,
}

pub(crate) struct Connector<'a> {
    pub config: &'a Config,
    pub client: &'a Client,
    pub catalog: &'a Arc<Catalog>,
    /// Runs `apiKeyHelper`.
    pub launcher: &'a Launcher,
}

/// Variables that may hold a credential, each with the way in which it is sent.
type Candidates = [(&'static str, fn(&str) -> Credential)];

impl Connector<'_> {
    pub(super) fn connect(&self, provider: Provider) -> Result<Connection, SetupError> {
        match provider {
            Provider::Anthropic => self.anthropic(),
            Provider::Foundry => self.foundry(),
            Provider::OpenAi => self.openai(),
            Provider::Bedrock => self.bedrock(),
            Provider::Vertex => self.vertex(),
        }
    }

    fn options(&self, base_url_variable: &str) -> Result<Options, SetupError> {
        let environment = &self.config.environment;
        let mut options = Options::new(self.client.clone(), self.catalog.clone());
        if let Some(url) = environment.get(base_url_variable) {
            options = options.base_url(url);
        }
        if let Some(limit) = environment.milliseconds("API_TIMEOUT_MS")? {
            options = options.timeouts(Timeouts::silence(limit));
        }
        Ok(options)
    }

    /// Options for a provider that speaks the Messages API.
    pub(super) fn claude_options(&self, base_url_variable: &str) -> Result<Options, SetupError> {
        let headers = self.config.environment.get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default();
        Ok(self.options(base_url_variable)?.headers(headers).betas(&self.config.options.betas))
    }

    pub(super) fn credential(&self, candidates: &Candidates) -> Option<(&'static str, Credential)> {
        candidates.iter().find_map(|(name, sent_as)| Some((*name, sent_as(self.config.environment.get(name)?))))
    }

    /// A gateway signs for the cloud, and may want a token of its own.
    pub(super) fn gateway_credential(&self, options: Options) -> (&'static str, Options) {
        match self.credential(&[("ANTHROPIC_AUTH_TOKEN", |token| Credential::bearer(token))]) {
            Some((name, token)) => (name, options.credential(token)),
            None => (NO_CREDENTIAL, options),
        }
    }

    fn anthropic(&self) -> Result<Connection, SetupError> {
        let options = self.claude_options("ANTHROPIC_BASE_URL")?;
        let given = self.credential(&[
            ("ANTHROPIC_API_KEY", |key| Credential::api_key(key)),
            ("ANTHROPIC_AUTH_TOKEN", |token| Credential::bearer(token)),
        ]);
        // A gateway may want its own token beside the key that it passes on. The API itself gets only one of them.
        let environment = &self.config.environment;
        let given = match (given, environment.get("ANTHROPIC_BASE_URL").and(environment.get("ANTHROPIC_AUTH_TOKEN"))) {
            (Some((name, credential)), Some(token)) => Some((name, credential.with_bearer(token))),
            (given, _) => given,
        };
        let (credential, options) = match (given, self.config.setting(|settings| settings.api_key_helper.clone())) {
            (Some((name, credential)), _) => (name, options.credential(credential)),
            (None, Some(script)) => ("apiKeyHelper", options.credential_source(Arc::new(self.key_helper(script)?))),
            (None, None) => {
                return Err(SetupError::new(
                    "no API key",
                    "set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN for a gateway)",
                ));
            }
        };
        let model = Anthropic::new(options).about("the ANTHROPIC_* variables")?;
        Ok(Connection { endpoint: model.base_url(), model: Arc::new(model), credential })
    }

    fn key_helper(&self, script: String) -> Result<KeyHelper, SetupError> {
        let lifetime = self.config.environment.milliseconds("CLAUDE_CODE_API_KEY_HELPER_TTL_MS")?;
        let layer = self.config.layers.iter().find(|layer| layer.settings.api_key_helper.is_some());
        Ok(KeyHelper {
            script,
            folder: layer.map_or(&self.config.root, |layer| &layer.folder).clone(),
            lifetime: lifetime.unwrap_or(DEFAULT_LIFETIME),
            launcher: self.launcher.clone(),
            secrets: self.config.secrets.clone(),
        })
    }

    fn foundry(&self) -> Result<Connection, SetupError> {
        let environment = &self.config.environment;
        let resource = environment.get("ANTHROPIC_FOUNDRY_RESOURCE");
        if resource.or(environment.get("ANTHROPIC_FOUNDRY_BASE_URL")).is_none() {
            return Err(SetupError::new("foundry", "set ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL"));
        }
        let options = self.claude_options("ANTHROPIC_FOUNDRY_BASE_URL")?;
        let given = self.credential(&[
            ("ANTHROPIC_FOUNDRY_API_KEY", |key| Credential::api_key(key)),
            ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", |token| Credential::bearer(token)),
        ]);
        let (credential, options) = match given {
            _ if environment.is_on("CLAUDE_CODE_SKIP_FOUNDRY_AUTH") => self.gateway_credential(options),
            Some((name, credential)) => (name, options.credential(credential)),
            None => {
                return Err(SetupError::new(
                    "foundry",
                    "set ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN",
                ));
            }
        };
        let model = Foundry::new(options, resource).about("the ANTHROPIC_FOUNDRY_* variables")?;
        Ok(Connection { endpoint: model.base_url(), model: Arc::new(model), credential })
    }

    fn openai(&self) -> Result<Connection, SetupError> {
        let options = self.options("OPENAI_BASE_URL")?;
        let (credential, options) = match self.credential(&[("OPENAI_API_KEY", |key| Credential::bearer(key))]) {
            Some((name, credential)) => (name, options.credential(credential)),
            None if self.config.environment.get("OPENAI_BASE_URL").is_some() => (NO_CREDENTIAL, options),
            None => {
                return Err(SetupError::new(
                    "openai",
                    "set OPENAI_BASE_URL for a server of your own, or OPENAI_API_KEY",
                ));
            }
        };
        let model = OpenAi::new(options).about("the OPENAI_* variables")?;
        Ok(Connection { endpoint: model.base_url(), model: Arc::new(model), credential })
    }
}
