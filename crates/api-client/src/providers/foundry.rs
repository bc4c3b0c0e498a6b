use agent_core::{Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;

use crate::{ConfigError, Options, endpoint::Endpoint, messages, options::url_label};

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
        Endpoint::new(options, &format!("https://{resource}.services.ai.azure.com/anthropic")).map(Self)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.0.base.to_string()
    }
}

#[async_trait]
impl Model for Foundry {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        messages::call(&self.0, "foundry", &request, observer).await
    }

    async fn warm_up(&self) {
        self.0.preconnect();
    }
}
