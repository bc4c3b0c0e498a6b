use agent_core::{Model, ModelError, Observer, Reply, Request};
use agent_transport::Client;
use async_trait::async_trait;

use crate::{ConfigError, Credential, Options, endpoint::Endpoint, messages};

/// Anthropic's Messages API, or any gateway or local server that speaks it.
#[derive(Debug)]
pub struct Anthropic(Endpoint);

impl Anthropic {
    /// Anthropic's own API with this key, no proxy and the built-in model catalog.
    pub fn with_key(key: impl AsRef<str>) -> Self {
        let options = Options::new(Client::new(), Default::default()).credential(Credential::api_key(key));
        Self::new(options).expect("the default options are valid")
    }

    /// Posts to `/v1/messages` under the base URL, by default `https://api.anthropic.com`.
    pub fn new(options: Options) -> Result<Self, ConfigError> {
        Endpoint::new(options, "https://api.anthropic.com").map(Self)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.0.base.to_string()
    }
}

#[async_trait]
impl Model for Anthropic {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        messages::call(&self.0, "anthropic", &request, observer).await
    }

    async fn warm_up(&self) {
        self.0.preconnect();
    }
}
