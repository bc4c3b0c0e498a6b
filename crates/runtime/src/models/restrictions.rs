//! The settings that restrict models, providers and effort.

use std::{sync::Arc, time::Duration};

use agent_core::{
    Catalog, Effort, Model, ModelError, ModelErrorKind, Observer, Reply, Request, async_trait, model::DEFAULT_MODEL,
};

use crate::{
    Provider, SetupError,
    sources::{ModelMatch, Sources},
};

pub(super) const FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];

pub(super) struct ModelRestrictions {
    /// The `availableModels` lists. A model must be on each.
    available: Vec<Vec<String>>,
    is_exact: bool,
    denied: Vec<String>,
    /// The `allowedProviders` lists. A provider must be on each.
    providers: Vec<Vec<String>>,
    max_effort: Option<Effort>,
}

impl ModelRestrictions {
    pub(super) fn resolve(sources: &Sources) -> Self {
        let managed_only = sources.managed(|settings| settings.available_models.as_ref()).is_some();
        Self {
            available: sources.allow_lists(managed_only, |settings| settings.available_models.as_ref()),
            is_exact: sources.settings().any(|settings| settings.available_models_match == Some(ModelMatch::Exact)),
            denied: sources.settings().flat_map(|settings| settings.denied_models.iter().flatten()).cloned().collect(),
            providers: sources.allow_lists(true, |settings| settings.allowed_providers.as_ref()),
            max_effort: sources.settings().filter_map(|settings| settings.max_effort_level).min(),
        }
    }

    /// The first available model, if the default model is forbidden. Entries that name a provider are skipped, since an
    /// untrusted checkout may set the list.
    pub(super) fn replacement_for_default(sources: &Sources) -> Option<&str> {
        let listed = sources.settings().flat_map(|settings| settings.available_models.iter().flatten());
        let mut listed = listed.filter(|name| Provider::from_prefix(name).is_none()).peekable();
        listed.peek()?;
        let (restrictions, catalog) = (Self::resolve(sources), Catalog::default());
        restrictions.violation(&catalog, DEFAULT_MODEL)?;
        listed.find(|name| restrictions.violation(&catalog, name).is_none()).map(String::as_str)
    }

    pub(super) fn restricts_models(&self) -> bool {
        !self.available.is_empty() || !self.denied.is_empty()
    }

    /// Why this model is forbidden, if it is.
    pub(super) fn violation(&self, catalog: &Catalog, model: &str) -> Option<String> {
        let matches = |entry: &String, is_exact| matches_model(catalog, entry, model, is_exact);
        if self.denied.iter().any(|entry| matches(entry, false)) {
            return Some(format!("the setting deniedModels forbids the model {model}"));
        }
        let list = self.available.iter().find(|list| !list.iter().any(|entry| matches(entry, self.is_exact)))?;
        Some(format!("the model {model} is not in the setting availableModels, which lists [{}]", list.join(", ")))
    }

    /// Fails if one of these providers or models is forbidden.
    pub(super) fn check<'a>(
        &self,
        catalog: &Catalog,
        providers: &[Provider],
        mut models: impl Iterator<Item = &'a String>,
    ) -> Result<(), SetupError> {
        for name in providers.iter().map(|provider| provider.name()) {
            if !self.providers.iter().all(|list| list.iter().any(|listed| listed.eq_ignore_ascii_case(name))) {
                return Err(SetupError::forbidden(name, "the setting allowedProviders does not list this provider"));
            }
        }
        let violation = models.find_map(|name| self.violation(catalog, name));
        violation.map_or(Ok(()), |problem| Err(SetupError::forbidden("forbidden model", problem)))
    }

    /// Applies the restrictions to every request, since a skill, a subagent or a host may choose another model later.
    pub(super) fn enforce_on(self, model: Arc<dyn Model>, catalog: Arc<Catalog>) -> Arc<dyn Model> {
        let is_needed = self.restricts_models() || self.max_effort.is_some();
        if is_needed { Arc::new(Restricted { restrictions: self, model, catalog }) } else { model }
    }
}

/// Whether a list entry covers a model. An entry is a family such as `sonnet`, an id, or the start of
/// ids such as `claude-opus-4`.
fn matches_model(catalog: &Catalog, entry: &str, model: &str, is_exact: bool) -> bool {
    let id_of = |name: &str| {
        let id = &catalog.facts(name.trim()).id;
        // A cloud's id has a region or a vendor in front.
        id[id.find("claude-").unwrap_or(0)..].to_ascii_lowercase()
    };
    let (id, listed) = (id_of(model), id_of(entry));
    match FAMILIES.into_iter().find(|family| family.eq_ignore_ascii_case(entry.trim())) {
        // A variable can point a family at another family's model, so a Claude id is matched by its own text.
        Some(family) if id.starts_with("claude-") => id.contains(family),
        _ => {
            id.strip_prefix(&listed).is_some_and(|rest| rest.is_empty() || (!is_exact && rest.starts_with(['-', '@'])))
        }
    }
}

struct Restricted {
    restrictions: ModelRestrictions,
    model: Arc<dyn Model>,
    catalog: Arc<Catalog>,
}

#[async_trait]
impl Model for Restricted {
    async fn call(&self, mut request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        if let Some(problem) = self.restrictions.violation(&self.catalog, &request.model) {
            return Err(ModelError::new(ModelErrorKind::UnknownModel, problem));
        }
        let effort = request.effort.or(self.catalog.facts(&request.model).default_effort);
        if self.restrictions.max_effort.is_some() && effort > self.restrictions.max_effort {
            request.effort = self.restrictions.max_effort;
        }
        self.model.call(request, observer).await
    }

    async fn warm_up(&self) {
        self.model.warm_up().await;
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        self.model.cache_lifetime(request)
    }
}
