use std::time::Duration;

use agent_core::{Model, ModelError, Observer, Reply, Request};
use agent_transport::Client;
use async_trait::async_trait;

use crate::{
    ConfigError, Credential, Federation, Options,
    base_url::BaseUrl,
    endpoint::Endpoint,
    messages::{self, Service},
    resolved_model::ResolvedModel,
};

const DEFAULT_URL: &str = "https://api.anthropic.com";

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
        Endpoint::new(options, DEFAULT_URL).map(Self)
    }

    /// Signs in with an OIDC identity token, in place of the options' own credential.
    pub fn federated(options: Options, federation: Federation) -> Result<Self, ConfigError> {
        let base = BaseUrl::parse(options.base_url.as_deref().unwrap_or(DEFAULT_URL))?;
        Self::new(federation.install(options, &base)?)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.0.base.to_string()
    }
}

impl Service for Anthropic {
    fn endpoint(&self) -> &Endpoint {
        &self.0
    }

    fn resolve(&self, name: &str) -> ResolvedModel {
        ResolvedModel::new(&self.0.catalog, "anthropic", name)
    }
}

#[async_trait]
impl Model for Anthropic {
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
