mod chain;
mod frames;
mod signing;

use std::sync::Arc;

use agent_core::{Catalog, Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;
use serde_json::json;

pub use self::signing::AwsCredentials;
use self::{frames::EventStreamFraming, signing::Signer};
use crate::{
    ConfigError, Options,
    base_url::path_segment,
    endpoint::{Endpoint, WireRequest},
    messages::MessagesRequest,
    options::url_label,
    resolved_model::ResolvedModel,
    stream::ReplyFormat,
};

/// Claude on Amazon Bedrock.
#[derive(Debug)]
pub struct Bedrock(Endpoint);

impl Bedrock {
    /// Sends the options' own credential: a Bedrock API key as a bearer token, or none for a gateway.
    /// A base URL replaces all before `/model/`.
    pub fn new(options: Options, region: &str) -> Result<Self, ConfigError> {
        let region = url_label("AWS region", region)?;
        Endpoint::new(options, &format!("https://bedrock-runtime.{region}.amazonaws.com")).map(Self)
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

#[async_trait]
impl Model for Bedrock {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let model = resolve(&self.0.catalog, &request.model);
        let messages = MessagesRequest::new(&self.0, &request, &model);
        let mut fields = json!({"anthropic_version": "bedrock-2023-05-31"});
        if !messages.betas.is_empty() {
            fields["anthropic_beta"] = json!(messages.betas);
        }
        let path = format!("/model/{}/invoke-with-response-stream", path_segment(&model.wire_id));
        let wire = WireRequest { path, headers: Vec::new(), body: messages.body(&fields) };
        let mut format = ReplyFormat::new(&request, &model);
        format.framing = Box::new(EventStreamFraming::default());
        self.0.exchange(wire, format, observer).await
    }

    async fn warm_up(&self) {
        self.0.preconnect();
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
