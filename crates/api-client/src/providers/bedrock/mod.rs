mod chain;
mod frames;
mod signing;

use std::{sync::Arc, time::Duration};

use agent_core::{Catalog, Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

pub use self::signing::AwsCredentials;
use self::{frames::EventStreamFraming, signing::Signer};
use crate::{
    ConfigError, Options,
    base_url::path_segment,
    endpoint::{Endpoint, WireRequest},
    messages::{self, MessagesRequest, Operation, Service},
    options::url_label,
    resolved_model::ResolvedModel,
    stream::Framing,
};

const MAX_REQUEST_BYTES: usize = 20_000_000;

/// Claude on Amazon Bedrock.
#[derive(Debug)]
pub struct Bedrock(Endpoint);

impl Bedrock {
    /// Sends the options' own credential: a Bedrock API key as a bearer token, or none for a gateway.
    /// A base URL replaces all before `/model/`.
    pub fn new(options: Options, region: &str) -> Result<Self, ConfigError> {
        let region = url_label("AWS region", region)?;
        let domain = match region.split('-').next() {
            Some("eusc") => "amazonaws.eu",
            Some("cn") => "amazonaws.com.cn",
            _ => "amazonaws.com",
        };
        let url = format!("https://bedrock-runtime.{region}.{domain}");
        let mut endpoint = Endpoint::new(options.server_fallback(false), &url)?;
        endpoint.max_request_bytes = MAX_REQUEST_BYTES;
        Ok(Self(endpoint))
    }

    /// Signs each request with SigV4, in place of the options' own credential.
    pub fn signed(mut options: Options, region: &str, credentials: AwsCredentials) -> Result<Self, ConfigError> {
        let signer = Signer::new(credentials, url_label("AWS region", region)?, options.client.clone());
        options.auth = Some(Arc::new(signer));
        Self::new(options, region)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.0.base.to_string()
    }
}

impl Service for Bedrock {
    const COUNT_FIELD: &str = "inputTokens";

    fn endpoint(&self) -> &Endpoint {
        &self.0
    }

    fn resolve(&self, name: &str) -> ResolvedModel {
        resolve(&self.0.catalog, name)
    }

    fn wire(&self, request: &MessagesRequest<'_>) -> WireRequest {
        let (id, betas) = (request.model.wire_id.as_str(), request.betas.clone());
        let mut fields = json!({"anthropic_version": "bedrock-2023-05-31"});
        if !betas.is_empty() {
            fields["anthropic_beta"] = json!(betas);
        }
        let (id, action, body) = match request.operation {
            Operation::Stream => (id, "invoke-with-response-stream", request.body(&fields)),
            Operation::RefreshCache => (id, "invoke", request.body(&fields)),
            // This route takes a whole request in base64, for a model and not for an inference profile.
            Operation::CountTokens => {
                fields["max_tokens"] = json!(request.model.facts.max_output);
                let input = json!({"input": {"invokeModel": {"body": BASE64_STANDARD.encode(request.body(&fields))}}});
                (&id[id.find("anthropic.").unwrap_or(0)..], "count-tokens", input.to_string().into())
            }
        };
        WireRequest { path: format!("/model/{}/{action}", path_segment(id)), headers: Vec::new(), betas, body }
    }

    fn framing(&self) -> Box<dyn Framing> {
        Box::new(EventStreamFraming::default())
    }
}

#[async_trait]
impl Model for Bedrock {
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

/// An inference profile's id is sent as it is, and gets the parameters of its model whichever region it is for.
fn resolve(catalog: &Catalog, name: &str) -> ResolvedModel {
    fn without_region(profile: &str) -> Option<&str> {
        profile.split_once("anthropic.").map(|(_, id)| id)
    }
    let mut model = ResolvedModel::new(catalog, "bedrock", name);
    if let Some(id) = without_region(&model.name) {
        model.wire_id.clone_from(&model.name);
        let mut known = catalog.models();
        let same = known.find(|facts| facts.provider_ids.get("bedrock").and_then(|id| without_region(id)) == Some(id));
        if let Some(facts) = same.filter(|_| model.facts.thinking_modes.is_empty()) {
            model.facts = catalog.facts(&facts.id);
        }
    }
    model
}
