//! The model stack: `Fallback(Retry(Metered(Provider)))`.

mod catalog;
mod clouds;
mod key_helper;
mod limits;
mod network;
mod provider;

use std::{sync::Arc, time::Instant};

use agent_api_client::{BackoffGate, Fallback, FallbackModels, Retry, Router};
use agent_core::{
    Catalog, Model,
    model::{DEFAULT_MODEL, SMALL_MODEL},
    subagent::AgentDefinition,
};
use agent_cost_tracker::{Budget, Ledger, Metered, require_prices};
pub(crate) use limits::Limits;
pub(crate) use network::Network;
pub(crate) use provider::{Connection, Connector};

use crate::{Provider, SetupError, config::Config};

/// The names of the models and providers that a run uses.
pub(crate) struct Lineup {
    pub provider: Provider,
    pub model: String,
    pub fallbacks: Vec<String>,
}

impl Lineup {
    pub(crate) fn of(config: &Config, persona: Option<&AgentDefinition>) -> Result<Self, SetupError> {
        let named = config.chosen_model(persona).map(|(name, _)| name);
        let provider = provider::chosen(config)?.or(named.and_then(provider_prefix)).unwrap_or_default();
        let model = match named {
            Some(name) => name,
            None if provider == Provider::OpenAi => {
                return Err(SetupError::new("openai", "name the server's model with --model"));
            }
            None => DEFAULT_MODEL,
        };
        Ok(Self { provider, model: model.to_owned(), fallbacks: config.fallback_models() })
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.model).chain(&self.fallbacks)
    }

    /// The providers that a name of the form `provider:model` calls for.
    fn prefixed_providers(&self) -> Vec<Provider> {
        let mut providers: Vec<_> = self.names().filter_map(|name| provider_prefix(name)).collect();
        providers.sort();
        providers.dedup();
        providers
    }

    pub(crate) fn providers(&self) -> Vec<Provider> {
        std::iter::once(self.provider).chain(self.prefixed_providers()).collect()
    }

    /// The model for small jobs. A server of other models has no `haiku`, and settings may forbid it.
    pub(crate) fn small_model(&self, config: &Config) -> String {
        let unnamed = config.environment.get("ANTHROPIC_DEFAULT_HAIKU_MODEL").is_none();
        let limits = Limits::of(config);
        let is_forbidden = limits.limits_models() && limits.objection(&self.catalog(config), SMALL_MODEL).is_some();
        let is_missing = self.provider == Provider::OpenAi && unnamed;
        if is_missing || is_forbidden { self.model.clone() } else { SMALL_MODEL.to_owned() }
    }

    pub(crate) fn catalog(&self, config: &Config) -> Arc<Catalog> {
        Arc::new(catalog::for_run(config, self))
    }

    /// Joins the providers under one model, with no connection made yet.
    pub(crate) fn route(&self, connector: &Connector<'_>) -> Result<(Arc<dyn Model>, Connection), SetupError> {
        let default = connector.connect(self.provider)?;
        let mut router = Router::new(default.model.clone());
        for provider in self.prefixed_providers() {
            let model = if provider == self.provider {
                default.model.clone()
            } else {
                let catalog = &Arc::new(catalog::for_other_provider(connector.catalog));
                Connector { catalog, ..*connector }.connect(provider)?.model
            };
            router = router.route(provider.name(), model);
        }
        Ok((Arc::new(router), default))
    }
}

/// The provider in a name of the form `provider:model`.
pub(crate) fn provider_prefix(model: &str) -> Option<Provider> {
    model.trim().split_once(':')?.0.parse().ok()
}

/// What wraps the providers.
pub(crate) struct Stack {
    pub catalog: Arc<Catalog>,
    pub ledger: Ledger,
    pub budget: Option<Budget>,
    pub gate: BackoffGate,
    pub deadline: Option<Instant>,
}

impl Stack {
    pub(crate) fn around(
        self,
        providers: Arc<dyn Model>,
        lineup: &Lineup,
        config: &Config,
    ) -> Result<Arc<dyn Model>, SetupError> {
        let limits = Limits::of(config);
        limits.check(config, lineup, &self.catalog)?;
        for name in lineup.names().filter(|_| self.budget.is_some()) {
            require_prices(&self.catalog.facts(name)).map(drop).map_err(|error| {
                SetupError::new("--max-budget-usd", format!("{error} (--model-price also prices the main model)"))
            })?;
        }
        // Listed among them, the first choice would hide every fallback before it.
        let first = self.catalog.resolve(&lineup.model);
        let others = lineup.fallbacks.iter().filter(|name| self.catalog.resolve(name) != first);
        let fallbacks = FallbackModels::new(self.catalog.clone(), others);
        let metered = Metered::new(providers, self.catalog.clone(), self.ledger).budget(self.budget);
        let mut retry = Retry::new(metered).fallbacks(fallbacks.clone()).gate(self.gate);
        if let Some(retries) = config.environment.parse("CLAUDE_CODE_MAX_RETRIES")? {
            retry = retry.max_retries(retries);
        }
        if let Some(deadline) = self.deadline {
            retry = retry.deadline(deadline);
        }
        Ok(limits.around(Arc::new(Fallback::new(retry, fallbacks)), self.catalog))
    }
}
