//! Builds the model stack, `Fallback(Retry(Metered(Provider)))`.

mod advice;
mod aws_region;
mod catalog;
mod check;
mod endpoints;
mod key_helper;
mod restrictions;
mod selection;

use std::sync::Arc;

use agent_api_client::{Caching, FallbackModels, Options, Retry, Router};
use agent_core::{Catalog, Model, model::SMALL_MODEL};
use agent_cost_tracker::{Budget, Ledger, Metered, Share, require_prices};
use agent_process::Launcher;
use agent_transport::Client;
pub use check::ProviderCheck;
pub(crate) use check::check;
use endpoints::{Connection, Endpoint, NO_CREDENTIAL};
use restrictions::ModelRestrictions;
pub(crate) use selection::ModelSelection;

use crate::{Provider, SetupError, Shared, error::reject_if, limits::Limits, sources::Sources};

pub(crate) struct ModelConfig {
    pub selection: ModelSelection,
    /// The model for small jobs, such as summaries and web searches.
    pub small_model: String,
    pub catalog: Arc<Catalog>,
    /// The endpoint of each provider in use, the default one first. An error counts only once it is needed: a replay or
    /// a caller's own model needs no credential, and `agent config` shows the error.
    endpoints: Vec<(Provider, Result<Endpoint, SetupError>)>,
    restrictions: ModelRestrictions,
    max_retries: Option<u32>,
    /// The model that takes the default's place if the account may not use that.
    previous_default: Option<String>,
    caching: Caching,
    /// Whether Anthropic's API may hand a declined request to a model of its own choice.
    server_fallback: bool,
}

pub(crate) struct ModelStack {
    pub model: Arc<dyn Model>,
    pub catalog: Arc<Catalog>,
    pub ledger: Ledger,
    pub budget: Option<Budget>,
    pub credential_source: &'static str,
    /// The share of the run's own budget that the current attempt may spend.
    pub share: Option<Share>,
    /// The address of each provider in use, the default one first.
    #[cfg_attr(not(feature = "telemetry"), expect(dead_code))]
    pub urls: Vec<(Provider, String)>,
}

impl ModelConfig {
    /// `launcher` is for running `apiKeyHelper`.
    pub(crate) fn resolve(
        sources: &Sources,
        selection: ModelSelection,
        launcher: &Launcher,
    ) -> Result<Self, SetupError> {
        reject_if(sources.options.context_window == Some(0), "--context-window", "it must be at least 1")?;
        let (catalog, restrictions) = (catalog::resolve(sources, &selection), ModelRestrictions::resolve(sources));
        let has_small_model = selection.provider.info().serves_claude
            || sources.environment.get("ANTHROPIC_DEFAULT_HAIKU_MODEL").is_some();
        let is_usable = has_small_model && restrictions.violation(&catalog, SMALL_MODEL).is_none();
        let endpoint = |provider| (provider, Endpoint::resolve(sources, provider, launcher));
        let previous_default = catalog::previous_default(&selection, &catalog)
            .filter(|name| restrictions.violation(&catalog, name).is_none());
        // A gateway may not pass the parameter on, so it gets it only when asked to.
        let is_wanted = match sources.environment.get("AGENT_SERVER_FALLBACK") {
            Some(_) => sources.environment.is_on("AGENT_SERVER_FALLBACK"),
            None => sources.environment.get("ANTHROPIC_BASE_URL").is_none() && endpoints::allows_betas(sources),
        };
        Ok(Self {
            previous_default: previous_default.map(str::to_owned),
            caching: endpoints::caching(sources),
            server_fallback: is_wanted && selection.fallbacks.is_empty() && !restrictions.restricts_models(),
            small_model: if is_usable { SMALL_MODEL } else { &selection.model }.to_owned(),
            endpoints: selection.providers().into_iter().map(endpoint).collect(),
            max_retries: sources.environment.parse("CLAUDE_CODE_MAX_RETRIES")?,
            catalog: Arc::new(catalog),
            selection,
            restrictions,
        })
    }

    /// Joins the providers' clients under one router, and opens no connection. The URL and the credential's source are
    /// the default provider's.
    pub(crate) fn connect(&self, client: &Client) -> Result<Connection, SetupError> {
        self.connect_all(client).map(|(connection, _)| connection)
    }

    fn connect_all(&self, client: &Client) -> Result<(Connection, Vec<(Provider, String)>), SetupError> {
        let mut routes = Vec::new();
        for (provider, endpoint) in &self.endpoints {
            let is_default = *provider == self.selection.provider;
            let catalog = if is_default { self.catalog.clone() } else { catalog::for_other_provider(&self.catalog) };
            let options =
                Options::new(client.clone(), catalog).caching(self.caching).server_fallback(self.server_fallback);
            routes.push((provider, endpoint.as_ref().map_err(Clone::clone)?.connect(*provider, options)?));
        }
        let (default, prefixed) = (routes[0].1.clone(), self.selection.prefixed_providers());
        let urls = routes.iter().map(|(provider, connection)| (**provider, connection.url.clone())).collect();
        let mut router = Router::new(default.model);
        for (provider, connection) in routes.into_iter().filter(|(provider, _)| prefixed.contains(provider)) {
            router = router.route(provider.name(), connection.model);
        }
        Ok((Connection { model: Arc::new(router), ..default }, urls))
    }

    /// `substitute` takes the place of the providers. Fails if a model is forbidden, or has no price under a budget.
    pub(crate) fn build(
        mut self,
        client: &Client,
        substitute: Option<Arc<dyn Model>>,
        shared: &Shared,
        limits: Limits,
    ) -> Result<ModelStack, SetupError> {
        let budget = shared.budget_within(limits.max_budget);
        // The server's choice of model could cost more than the budget has reserved.
        self.server_fallback &= budget.is_none();
        let (providers, credential_source, urls) = match substitute {
            Some(model) => (model, NO_CREDENTIAL, Vec::new()),
            None => self.connect_all(client).map(|(to, urls)| (to.model, to.credential_source, urls))?,
        };
        let Self { selection, catalog, restrictions, .. } = self;
        restrictions.check(&catalog, &selection.providers(), selection.names())?;
        let share =
            budget.clone().filter(|_| selection.attempts.is_some() && limits.max_budget.is_some()).map(Share::of);
        let budget = share.as_ref().map(Share::budget).or(budget);
        for name in selection.names().filter(|_| budget.is_some()) {
            require_prices(&catalog.facts(name)).map(drop).map_err(|error| {
                let mut error = SetupError::caused_by("--max-budget-usd", error);
                error.problem += " (--model-price also prices the main model)";
                error
            })?;
        }

        // Fallback continues after the failed model's place in the list, so the main model must not be in it.
        let main = catalog.resolve(&selection.model);
        let others = selection.fallbacks.iter().filter(|name| catalog.resolve(name) != main);
        let (mut fallbacks, ledger) = (FallbackModels::new(catalog.clone(), others), Ledger::default());
        if let Some(previous) = self.previous_default {
            fallbacks = fallbacks.if_unavailable(main, previous);
        }
        let metered = Metered::new(providers, catalog.clone(), ledger.clone())
            .budget(budget.clone())
            .hour_cache(self.caching == Caching::OneHour);
        let mut retry = Retry::new(metered).gate(shared.gate.clone());
        retry = self.max_retries.into_iter().fold(retry, Retry::max_retries);
        retry = limits.deadline.into_iter().fold(retry, Retry::deadline);
        let model = restrictions.enforce_on(Arc::new(retry.with_fallbacks(fallbacks)), catalog.clone());
        Ok(ModelStack { model, catalog, ledger, budget, credential_source, share, urls })
    }
}
