mod credentials;
mod sign_in;
mod subject_token;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use agent_core::{Model, ModelError, Observer, Reply, Request};
use async_trait::async_trait;
use serde_json::json;

use self::credentials::GoogleAuth;
pub use self::credentials::GoogleCredentials;
use crate::{
    ConfigError, Options,
    base_url::path_segment,
    endpoint::{Endpoint, WireRequest},
    messages::{self, MessagesRequest, Operation, Service},
    options::{trim, url_label},
    resolved_model::ResolvedModel,
};

const MAX_REQUEST_BYTES: usize = 30_000_000;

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
        let mut endpoint = Endpoint::new(options.server_fallback(false), &format!("https://{host}/v1"))?;
        endpoint.max_request_bytes = MAX_REQUEST_BYTES;
        Ok(Self {
            endpoint,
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

impl Service for Vertex {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn resolve(&self, name: &str) -> ResolvedModel {
        ResolvedModel::new(&self.endpoint.catalog, "vertex", name)
    }

    fn wire(&self, request: &MessagesRequest<'_>) -> WireRequest {
        let (id, mut fields) = (&request.model.wire_id, json!({"anthropic_version": "vertex-2023-10-16"}));
        let target = match request.operation {
            Operation::Stream => {
                fields["stream"] = json!(true);
                format!("{}:streamRawPredict", path_segment(id))
            }
            Operation::RefreshCache => format!("{}:rawPredict", path_segment(id)),
            Operation::CountTokens => {
                fields["model"] = json!(id);
                "count-tokens:rawPredict".to_owned()
            }
        };
        request.to_wire(format!("{}/{target}", self.models_path), &fields)
    }
}

#[async_trait]
impl Model for Vertex {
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
