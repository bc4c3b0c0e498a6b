//! Adds to a provider's error what the user can change, which only this crate knows by its flags and variables.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{Model, ModelError, ModelErrorKind, Observer, Reply, Request, async_trait};

use super::catalog::PREVIOUS_DEFAULT;
use crate::Provider;

pub(super) struct Advised {
    model: Arc<dyn Model>,
    provider: Provider,
    /// The value of `CLOUD_ML_REGION`.
    vertex_region: Option<String>,
    /// Why Foundry refused a search. It would refuse every other too.
    search_refusal: OnceLock<ModelError>,
}

impl Advised {
    pub(super) fn new(model: Arc<dyn Model>, provider: Provider, vertex_region: Option<String>) -> Self {
        Self { model, provider, vertex_region, search_refusal: OnceLock::new() }
    }

    fn advice(&self, error: &ModelError) -> Option<String> {
        let says = |phrase: &str| error.message.to_lowercase().contains(phrase);
        let is_single = |region: &&str| !["global", "us", "eu"].contains(region);
        match (error.kind, self.provider) {
            (ModelErrorKind::ModelUnavailable, _) if says("data retention") || says("data sharing") => {
                let opt_in = match self.provider {
                    Provider::Bedrock => {
                        "run `aws bedrock put-account-data-retention --mode aws_review` in this region"
                    }
                    Provider::Vertex => "enable data sharing for the publisher with `setPublisherModelConfig`",
                    _ => "enable data retention for the organization or workspace",
                };
                Some(format!(
                    "This model is served only if prompts are kept for 30 days. Use --model {PREVIOUS_DEFAULT}, which \
                     needs no opt-in, or {opt_in}."
                ))
            }
            (ModelErrorKind::UnknownModel, Provider::Vertex) => {
                let region = self.vertex_region.as_deref().filter(is_single)?;
                Some(format!(
                    "Single regions such as {region} serve no model newer than Sonnet 4.6. Set CLOUD_ML_REGION to global, \
                     us or eu, or name an older model."
                ))
            }
            (_, Provider::OpenAi | Provider::OpenAiChat) if says("function tools with reasoning_effort") => {
                Some("This model calls tools only by the Responses API: use --provider openai-responses.".to_owned())
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Model for Advised {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let is_search =
            self.provider == Provider::Foundry && request.prefix.tools().iter().any(|tool| tool.name == "web_search");
        if let Some(refusal) = self.search_refusal.get().filter(|_| is_search) {
            return Err(refusal.clone());
        }
        self.model.call(request, observer).await.map_err(|mut error| {
            if is_search && error.kind == ModelErrorKind::InvalidRequest && !error.message.contains("domain") {
                error.message += " (This deployment cannot search the web, so do not try again.)";
                self.search_refusal.get_or_init(|| error.clone());
            } else if let Some(advice) = self.advice(&error) {
                error.message = format!("{}. {advice}", error.message.trim_end_matches('.'));
            }
            error
        })
    }

    async fn warm_up(&self) {
        self.model.warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        self.model.count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        self.model.cache_lifetime(request)
    }
}
