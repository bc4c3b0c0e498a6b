mod chain;
mod frames;
mod signing;

use std::sync::Arc;

use agent_core::{Catalog, Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;
use serde_json::json;

pub use self::signing::AwsCredentials;
use self::{frames::EventStream, signing::Signer};
use crate::{
    ConfigError, Options,
    base_url::path_segment,
    endpoint::{Endpoint, Post},
    messages::Draft,
    options::url_label,
    stream::Reading,
    target::Target,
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
        let target = target(&self.0.catalog, &request.model);
        let draft = Draft::new(&self.0, &request, &target);
        let mut fields = json!({"anthropic_version": "bedrock-2023-05-31"});
        if !draft.betas.is_empty() {
            fields["anthropic_beta"] = json!(draft.betas);
        }
        let path = format!("/model/{}/invoke-with-response-stream", path_segment(&target.wire_id));
        let post = Post { path, headers: Vec::new(), body: draft.body(&fields) };
        let mut reading = Reading::new(&request, &target);
        reading.framing = Box::new(EventStream::default());
        self.0.exchange(post, reading, observer).await
    }

    async fn warm_up(&self) {
        self.0.preconnect();
    }
}

/// A profile's id is sent as it is, and takes the parameters of its model whichever region it is for.
fn target(catalog: &Catalog, asked: &str) -> Target {
    fn model_of(profile: &str) -> Option<&str> {
        profile.split_once("anthropic.").map(|(_, model)| model)
    }
    let mut target = Target::new(catalog, "bedrock", asked);
    if let Some(model) = model_of(&target.name) {
        target.wire_id.clone_from(&target.name);
        let mut models = catalog.models();
        let same = models.find(|facts| facts.provider_ids.get("bedrock").and_then(|id| model_of(id)) == Some(model));
        if let Some(facts) = same.filter(|_| target.facts.thinking_modes.is_empty()) {
            target.facts = catalog.facts(&facts.id);
        }
    }
    target
}
