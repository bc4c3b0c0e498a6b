use std::{collections::BTreeMap, sync::Arc, time::Duration};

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

    /// The prefix of the request's model if it has one, its provider, and the request as that provider gets it.
    fn resolve(&self, mut request: Request) -> (Option<&str>, &dyn Model, Request) {
        let route = request.model.split_once(':').and_then(|(prefix, _)| self.routes.get_key_value(prefix));
        let Some((prefix, provider)) = route else { return (None, &*self.default, request) };
        request.model.drain(..=prefix.len());
        (Some(prefix), &**provider, request)
    }
}

#[async_trait]
impl Model for Router {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let (prefix, provider, request) = self.resolve(request);
        let mut reply = provider.call(request, observer).await?;
        if let Some(prefix) = prefix {
            reply.model = format!("{prefix}:{}", reply.model);
        }
        Ok(reply)
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        let (_, provider, request) = self.resolve(request.clone());
        provider.count_tokens(&request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        let (_, provider, request) = self.resolve(request.clone());
        provider.cache_lifetime(&request)
    }

    /// Warms the default provider alone: the others may never be needed.
    async fn warm_up(&self) {
        self.default.warm_up().await;
    }
}
