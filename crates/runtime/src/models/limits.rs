//! The models, providers and effort that settings leave open.

use std::sync::Arc;

use agent_core::{
    Catalog, Effort, Model, ModelError, ModelErrorKind, Observer, Reply, Request, async_trait, model::DEFAULT_MODEL,
};

use super::{Lineup, catalog::FAMILIES, provider_prefix};
use crate::{
    SetupError,
    config::{Config, ModelMatch},
};

pub(crate) struct Limits {
    /// A model must be on each of these.
    available: Vec<Vec<String>>,
    is_exact: bool,
    denied: Vec<String>,
    max_effort: Option<Effort>,
}

impl Limits {
    pub(super) fn of(config: &Config) -> Self {
        let managed_only = config.managed(|settings| settings.available_models.as_ref()).is_some();
        let available = config.allow_lists(managed_only, |settings| settings.available_models.as_ref());
        let settings = || config.layers.iter().map(|layer| &layer.settings);
        Self {
            available: available.into_iter().map(|list| list.into_iter().cloned().collect()).collect(),
            is_exact: settings().any(|settings| settings.available_models_match == Some(ModelMatch::Exact)),
            denied: settings().flat_map(|settings| settings.denied_models.iter().flatten()).cloned().collect(),
            max_effort: settings().filter_map(|settings| settings.max_effort_level).min(),
        }
    }

    /// The first available model, if the default one is not. A list never chooses the provider.
    pub(crate) fn in_place_of_default(config: &Config) -> Option<&str> {
        let listed = config.layers.iter().flat_map(|layer| layer.settings.available_models.iter().flatten());
        let mut listed = listed.filter(|name| provider_prefix(name).is_none()).peekable();
        listed.peek()?;
        let (limits, catalog) = (Self::of(config), Catalog::default());
        limits.objection(&catalog, DEFAULT_MODEL)?;
        listed.find(|name| limits.objection(&catalog, name).is_none()).map(String::as_str)
    }

    pub(super) fn limits_models(&self) -> bool {
        !self.available.is_empty() || !self.denied.is_empty()
    }

    /// Why this model may not be used, if that is so.
    pub(super) fn objection(&self, catalog: &Catalog, model: &str) -> Option<String> {
        let names = |entry: &String, is_exact| names_model(catalog, entry, model, is_exact);
        if self.denied.iter().any(|entry| names(entry, false)) {
            return Some(format!("the setting deniedModels forbids the model {model}"));
        }
        let list = self.available.iter().find(|list| !list.iter().any(|entry| names(entry, self.is_exact)))?;
        Some(format!("the model {model} is not in the setting availableModels, which lists [{}]", list.join(", ")))
    }

    /// Fails if the run names a model or a provider that it may not use.
    pub(super) fn check(&self, config: &Config, lineup: &Lineup, catalog: &Catalog) -> Result<(), SetupError> {
        for list in config.allow_lists(true, |settings| settings.allowed_providers.as_ref()) {
            let mut names = lineup.providers().into_iter().map(|provider| provider.name());
            if let Some(name) = names.find(|name| !list.iter().any(|listed| listed.eq_ignore_ascii_case(name))) {
                return Err(SetupError::new(name, "the setting allowedProviders does not list this provider"));
            }
        }
        let objection = lineup.names().find_map(|name| self.objection(catalog, name));
        objection.map_or(Ok(()), |problem| Err(SetupError::new("forbidden model", problem)))
    }

    /// Holds every request to these limits, whether a skill, a subagent or a host chose its model.
    pub(super) fn around(self, model: Arc<dyn Model>, catalog: Arc<Catalog>) -> Arc<dyn Model> {
        let is_needed = self.limits_models() || self.max_effort.is_some();
        if is_needed { Arc::new(Limited { limits: self, model, catalog }) } else { model }
    }
}

/// An entry is a family such as `sonnet`, an id, or the start of ids such as `claude-opus-4`.
fn names_model(catalog: &Catalog, entry: &str, model: &str, is_exact: bool) -> bool {
    let id_of = |name: &str| {
        let id = &catalog.facts(name.trim()).id;
        // A cloud's id has a region or a vendor in front.
        id[id.find("claude-").unwrap_or(0)..].to_ascii_lowercase()
    };
    let (id, listed) = (id_of(model), id_of(entry));
    match FAMILIES.into_iter().find(|family| family.eq_ignore_ascii_case(entry.trim())) {
        // A variable can point a family at another family's model, so a Claude id speaks for itself.
        Some(family) if id.starts_with("claude-") => id.contains(family),
        _ => {
            id.strip_prefix(&listed).is_some_and(|rest| rest.is_empty() || (!is_exact && rest.starts_with(['-', '@'])))
        }
    }
}

struct Limited {
    limits: Limits,
    model: Arc<dyn Model>,
    catalog: Arc<Catalog>,
}

#[async_trait]
impl Model for Limited {
    async fn call(&self, mut request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        if let Some(problem) = self.limits.objection(&self.catalog, &request.model) {
            return Err(ModelError::new(ModelErrorKind::UnknownModel, problem));
        }
        let effort = request.effort.or(self.catalog.facts(&request.model).default_effort);
        if self.limits.max_effort.is_some() && effort > self.limits.max_effort {
            request.effort = self.limits.max_effort;
        }
        self.model.call(request, observer).await
    }

    async fn warm_up(&self) {
        self.model.warm_up().await;
    }
}
