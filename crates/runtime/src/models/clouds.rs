//! Bedrock and Vertex, whose credentials come from their makers' libraries.

use super::provider::{Connection, Connector};
use crate::SetupError;

impl Connector<'_> {
    #[cfg(feature = "bedrock")]
    pub(super) fn bedrock(&self) -> Result<Connection, SetupError> {
        use agent_api_client::{AwsCredentials, Bedrock, Credential};

        use crate::error::About;

        let environment = &self.config.environment;
        let region = environment.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let region = region.ok_or_else(|| SetupError::new("bedrock", "set AWS_REGION"))?;
        let options = self.claude_options("ANTHROPIC_BEDROCK_BASE_URL")?;
        let bearer = self.credential(&[("AWS_BEARER_TOKEN_BEDROCK", |token| Credential::bearer(token))]);
        let keys = (environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY"));
        let (credential, model) = match (bearer, keys) {
            _ if environment.is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH") => {
                let (name, options) = self.gateway_credential(options);
                (name, Bedrock::new(options, region))
            }
            (Some((name, token)), _) => (name, Bedrock::new(options.credential(token), region)),
            (None, (Some(id), Some(secret))) => {
                let keys = AwsCredentials::keys(id, secret, environment.get("AWS_SESSION_TOKEN"));
                ("AWS_ACCESS_KEY_ID", Bedrock::signed(options, region, keys))
            }
            (None, (Some(_), None)) => {
                return Err(SetupError::new("bedrock", "set AWS_SECRET_ACCESS_KEY beside AWS_ACCESS_KEY_ID"));
            }
            (None, (None, _)) => {
                // The chain reads the process's variables, which lack those from a settings file.
                let chain =
                    environment.get("AWS_PROFILE").map_or_else(AwsCredentials::default_chain, AwsCredentials::profile);
                ("the AWS credential chain", Bedrock::signed(options, region, chain))
            }
        };
        let model = model.about("the Bedrock variables")?;
        Ok(Connection { endpoint: model.base_url(), model: std::sync::Arc::new(model), credential })
    }

    #[cfg(feature = "vertex")]
    pub(super) fn vertex(&self) -> Result<Connection, SetupError> {
        use agent_api_client::Vertex;

        use crate::error::About;

        let environment = &self.config.environment;
        let project = environment.first(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]);
        let project = project.ok_or_else(|| SetupError::new("vertex", "set ANTHROPIC_VERTEX_PROJECT_ID"))?;
        let region = environment.get("CLOUD_ML_REGION");
        let region =
            region.ok_or_else(|| SetupError::new("vertex", "set CLOUD_ML_REGION, to `global` for instance"))?;
        let options = self.claude_options("ANTHROPIC_VERTEX_BASE_URL")?;
        let (credential, model) = if environment.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH") {
            let (name, options) = self.gateway_credential(options);
            (name, Vertex::new(options, project, region))
        } else {
            let (name, credentials) = self.application_default_credentials();
            (name, Vertex::signed(options, project, region, credentials))
        };
        let model = model.about("the Vertex variables")?;
        Ok(Connection { endpoint: model.base_url(), model: std::sync::Arc::new(model), credential })
    }

    #[cfg(feature = "vertex")]
    fn application_default_credentials(&self) -> (&'static str, agent_api_client::GoogleCredentials) {
        use agent_api_client::GoogleCredentials;

        let environment = &self.config.environment;
        if let Some(file) = environment.path("GOOGLE_APPLICATION_CREDENTIALS") {
            return ("GOOGLE_APPLICATION_CREDENTIALS", GoogleCredentials::file(self.config.locate(&file)));
        }
        let gcloud =
            environment.path("CLOUDSDK_CONFIG").or_else(|| Some(self.config.home.as_ref()?.join(".config/gcloud")));
        match gcloud.map(|folder| folder.join("application_default_credentials.json")).filter(|file| file.exists()) {
            Some(file) => ("gcloud's application default credentials", GoogleCredentials::file(file)),
            None => {
                ("Google's metadata server", GoogleCredentials::metadata_server(environment.get("GCE_METADATA_HOST")))
            }
        }
    }

    #[cfg(not(feature = "bedrock"))]
    pub(super) fn bedrock(&self) -> Result<Connection, SetupError> {
        Err(SetupError::missing_feature("bedrock"))
    }

    #[cfg(not(feature = "vertex"))]
    pub(super) fn vertex(&self) -> Result<Connection, SetupError> {
        Err(SetupError::missing_feature("vertex"))
    }
}
