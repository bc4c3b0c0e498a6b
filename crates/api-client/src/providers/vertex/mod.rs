mod credentials;
mod sign_in;
mod subject_token;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use agent_core::{Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;
use serde_json::json;

use self::credentials::GoogleAuth;
pub use self::credentials::GoogleCredentials;
use crate::{
    ConfigError, Options,
    base_url::path_segment,
    endpoint::Endpoint,
    messages::MessagesRequest,
    options::{trim, url_label},
    resolved_model::ResolvedModel,
    stream::ReplyFormat,
};

/// Claude on Google Cloud's Vertex AI.
#[derive(Debug)]
pub struct Vertex {
    endpoint: Endpoint,
    models_path: String,
}

impl Vertex {
    /// Sends the options' own credential: an access token as a bearer token, or none for a gateway.
    /// A base URL replaces all before `/projects/`, so it includes `/v1`.
    pub fn new(options: Options, project: &str, region: &str) -> Result<Self, ConfigError> {
        let (project, region) = (path_segment(trim(project)), url_label("Vertex region", region)?);
        if project.is_empty() {
            return Err(ConfigError("the Vertex project is empty".to_owned()));
        }
        let host = match region {
            "global" => "aiplatform.googleapis.com".to_owned(),
            "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
            _ => format!("{region}-aiplatform.googleapis.com"),
        };
        Ok(Self {
            endpoint: Endpoint::new(options, &format!("https://{host}/v1"))?,
            models_path: format!("/projects/{project}/locations/{region}/publishers/anthropic/models"),
        })
    }

    /// Gets its tokens from Google's credentials, in place of the options' own credential.
    pub fn signed(
        mut options: Options,
        project: &str,
        region: &str,
        credentials: GoogleCredentials,
    ) -> Result<Self, ConfigError> {
        options.auth = Some(Arc::new(GoogleAuth::new(credentials, options.client.clone())));
        Self::new(options, project, region)
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.endpoint.base.to_string()
    }
}

#[async_trait]
impl Model for Vertex {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let model = ResolvedModel::new(&self.endpoint.catalog, "vertex", &request.model);
        let path = format!("{}/{}:streamRawPredict", self.models_path, path_segment(&model.wire_id));
        let fields = json!({"anthropic_version": "vertex-2023-10-16", "stream": true});
        let wire = MessagesRequest::new(&self.endpoint, &request, &model).to_wire(path, &fields);
        self.endpoint.exchange(wire, ReplyFormat::new(&request, &model), observer).await
    }

    async fn warm_up(&self) {
        self.endpoint.preconnect();
    }
}
