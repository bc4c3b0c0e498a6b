use std::{collections::HashSet, sync::Arc};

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
}

impl FallbackModels {
    /// `catalog` tells when two names mean one model, which is then tried once. A request that names one of
    /// these moves only to those after it, so leave the first choice out.
    pub fn new(catalog: Arc<Catalog>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut seen = HashSet::new();
        let names =
            names.into_iter().map(Into::into).filter(|name| seen.insert(canonical_name(&catalog, name))).collect();
        Self { catalog, names }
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

/// Moves a request to the next model after an outage, an exhausted quota, an unknown model or a refusal.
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
        for next in self.models.after(&request.model) {
            let error = match self.inner.call(request.clone(), observer).await {
                Ok(reply) if reply.stop_reason == StopReason::Refusal => refusal(reply),
                Err(error) if another_model_may_help(&error, request.purpose) => error,
                outcome => return outcome,
            };
            let from = std::mem::replace(&mut request.model, next.clone());
            tracing::debug!(from, to = next, %error, "falling back");
            observer.observe(ModelEvent::FellBack(FallbackNotice::new(from, next.clone(), error))).await;
        }
        self.inner.call(request, observer).await
    }

    async fn warm_up(&self) {
        self.inner.warm_up().await;
    }
}

fn another_model_may_help(error: &ModelError, purpose: RequestPurpose) -> bool {
    use ModelErrorKind::{Billing, Overloaded, RateLimited, Server, UnknownModel};
    match error.kind {
        Overloaded => purpose != RequestPurpose::Background,
        RateLimited | Server | UnknownModel | Billing => true,
        _ => error.is_transient(),
    }
}

fn refusal(reply: Reply) -> ModelError {
    let why = ["explanation", "category"].iter().find_map(|field| reply.stop_details[field].as_str());
    let message = why.map_or_else(|| "the model declined".to_owned(), |why| format!("the model declined: {why}"));
    let mut error = ModelError::new(ModelErrorKind::Refusal, message);
    error.request_id = reply.request_id;
    error
}
