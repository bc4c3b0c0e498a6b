use std::{collections::HashSet, sync::Arc, time::Duration};

use agent_core::{
    Catalog, FallbackNotice, Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, RequestPurpose,
    StopReason,
};
use async_trait::async_trait;

/// The models to fall back to, in order. Cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("{names:?}")]
pub struct FallbackModels {
    catalog: Arc<Catalog>,
    names: Arc<[String]>,
    /// A model, and the one to try first if the account may not use it.
    substitute: Option<(String, String)>,
}

impl FallbackModels {
    /// `catalog` tells when two names mean one model, which is then tried once. A request that names one of
    /// these moves only to those after it, so leave the first choice out.
    pub fn new(catalog: Arc<Catalog>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut seen = HashSet::new();
        let names =
            names.into_iter().map(Into::into).filter(|name| seen.insert(canonical_name(&catalog, name))).collect();
        Self { catalog, names, substitute: None }
    }

    /// Tries `substitute` before the others if the account may not use `model`, and after no other failure.
    #[must_use]
    pub fn if_unavailable(self, model: &str, substitute: impl Into<String>) -> Self {
        Self { substitute: Some((canonical_name(&self.catalog, model), substitute.into())), ..self }
    }

    /// The models to move to, in order, after `model` has failed in this way.
    fn candidates(&self, model: &str, kind: ModelErrorKind) -> Vec<&String> {
        let substitute = self.substitute.iter().filter(|(replaced, _)| {
            kind == ModelErrorKind::ModelUnavailable && *replaced == canonical_name(&self.catalog, model)
        });
        substitute.map(|(_, substitute)| substitute).chain(self.after(model)).collect()
    }

    /// The fallbacks left for `model`: those after it in the list, or all if it is not listed.
    pub(crate) fn after(&self, model: &str) -> &[String] {
        let asked = canonical_name(&self.catalog, model);
        let at = self.names.iter().position(|name| canonical_name(&self.catalog, name) == asked);
        &self.names[at.map_or(0, |at| at + 1)..]
    }
}

fn canonical_name(catalog: &Catalog, name: &str) -> String {
    match name.split_once(':') {
        Some((provider, model)) if catalog.find(model).is_some() => format!("{provider}:{}", catalog.facts(model).id),
        _ => catalog.facts(name).id.clone(),
    }
}

/// Moves a request to the next model after an outage, an exhausted quota, a model that cannot be used or a refusal.
///
/// Each move is a [`ModelEvent::FellBack`]. It keeps no state: to stay on the model that answered, name that in the
/// next request, which then goes on from there.
#[derive(Clone, Debug)]
pub struct Fallback<M> {
    inner: M,
    models: FallbackModels,
}

impl<M> Fallback<M> {
    /// Asks `inner` for the request's own model, then for each of `models`.
    pub fn new(inner: M, models: FallbackModels) -> Self {
        Self { inner, models }
    }
}

#[async_trait]
impl<M: Model> Model for Fallback<M> {
    async fn call(&self, mut request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut tried = Vec::new();
        loop {
            let outcome = self.inner.call(request.clone(), observer).await;
            let error = match &outcome {
                _ if request.is_cache_refresh() => return outcome,
                Ok(reply) if reply.stop_reason == StopReason::Refusal => refusal(reply),
                Err(error) if another_model_may_help(error, request.purpose) => error.clone(),
                _ => return outcome,
            };
            // A substitute is outside the list's order, and so could lead back to a model that has failed.
            tried.push(canonical_name(&self.models.catalog, &request.model));
            let mut candidates = self.models.candidates(&request.model, error.kind).into_iter();
            let Some(next) = candidates.find(|name| !tried.contains(&canonical_name(&self.models.catalog, name)))
            else {
                return outcome;
            };
            let from = std::mem::replace(&mut request.model, next.clone());
            tracing::debug!(from, to = next, %error, "falling back");
            observer.observe(ModelEvent::FellBack(FallbackNotice::new(from, next.clone(), error))).await;
        }
    }

    async fn warm_up(&self) {
        self.inner.warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        self.inner.count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        self.inner.cache_lifetime(request)
    }
}

fn another_model_may_help(error: &ModelError, purpose: RequestPurpose) -> bool {
    use ModelErrorKind::{Billing, ModelUnavailable, Overloaded, RateLimited, Refusal, Server, UnknownModel};
    match error.kind {
        Overloaded => purpose != RequestPurpose::Background,
        RateLimited | Server | UnknownModel | ModelUnavailable | Billing | Refusal => true,
        _ => error.is_transient(),
    }
}

fn refusal(reply: &Reply) -> ModelError {
    let why = ["explanation", "category"].iter().find_map(|field| reply.stop_details[field].as_str());
    let message = why.map_or_else(|| "the model declined".to_owned(), |why| format!("the model declined: {why}"));
    let mut error = ModelError::new(ModelErrorKind::Refusal, message);
    error.request_id.clone_from(&reply.request_id);
    error
}
