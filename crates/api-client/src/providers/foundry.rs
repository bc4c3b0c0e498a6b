use std::time::Duration;

use agent_core::{Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;

use crate::{
    ConfigError, Options,
    endpoint::Endpoint,
    messages::{self, Service},
    options::url_label,
    resolved_model::ResolvedModel,
};

/// Claude on Microsoft Foundry, with an API key or an Entra token. A model's name is its deployment's.
#[derive(Debug)]
pub struct Foundry(Endpoint);

impl Foundry {
    /// Posts to the named Azure resource, or else under the base URL, which then includes `/anthropic`.
    pub fn new(options: Options, resource: Option<&str>) -> Result<Self, ConfigError> {
        let resource = match (&options.base_url, resource) {
            (Some(_), _) => "",
            (None, Some(resource)) => url_label("Foundry resource", resource)?,
            (None, None) => return Err(ConfigError("Foundry needs a resource or a base URL".to_owned())),
        };
        let url = format!("https://{resource}.services.ai.azure.com/anthropic");
        Endpoint::new(options.server_fallback(false), &url).map(Self)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.0.base.to_string()
    }
}

impl Service for Foundry {
    fn endpoint(&self) -> &Endpoint {
        &self.0
    }

    fn resolve(&self, name: &str) -> ResolvedModel {
        ResolvedModel::new(&self.0.catalog, "foundry", name)
    }
}

#[async_trait]
impl Model for Foundry {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        messages::call(self, &request, observer).await
    }

    async fn warm_up(&self) {
        self.endpoint().preconnect();
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        messages::count_tokens(self, request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        messages::cache_lifetime(self, request)
    }
}
