use std::{collections::BTreeMap, sync::Arc};

use agent_core::{Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;

/// Sends a request for `provider:model` to that provider, and any other to the default one.
///
/// The provider sees the name without its prefix, and the reply's model gets the prefix back. Only a prefix that was
/// added with [`Router::route`] counts, so `llama3:8b` is an ordinary name.
#[derive(Clone, derive_more::Debug)]
#[debug("Router {:?}", routes.keys())]
pub struct Router {
    default: Arc<dyn Model>,
    routes: BTreeMap<String, Arc<dyn Model>>,
}

impl Router {
    /// A router that sends everything to `default`.
    pub fn new(default: Arc<dyn Model>) -> Self {
        Self { default, routes: BTreeMap::new() }
    }

    /// Sends names that start with `prefix` and a colon to `provider`.
    #[must_use]
    pub fn route(mut self, prefix: impl Into<String>, provider: Arc<dyn Model>) -> Self {
        self.routes.insert(prefix.into(), provider);
        self
    }
}

#[async_trait]
impl Model for Router {
    async fn call(&self, mut request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let route = request.model.split_once(':').and_then(|(prefix, _)| self.routes.get_key_value(prefix));
        let Some((prefix, provider)) = route else { return self.default.call(request, observer).await };
        request.model.drain(..=prefix.len());
        let mut reply = provider.call(request, observer).await?;
        reply.model = format!("{prefix}:{}", reply.model);
        Ok(reply)
    }

    /// Warms the default provider alone: the others may never be needed.
    async fn warm_up(&self) {
        self.default.warm_up().await;
    }
}
