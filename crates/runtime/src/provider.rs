//! The providers, and what the rest of the crate needs to know of each. `models/endpoints.rs` connects to them.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// A service that serves models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// Anthropic's API, or a server that speaks it.
    #[default]
    Anthropic,
    /// Amazon Bedrock.
    Bedrock,
    /// Google Vertex AI.
    Vertex,
    /// Microsoft Foundry.
    Foundry,
    /// OpenAI or Azure OpenAI by the Responses API, or any other server by Chat Completions.
    OpenAi,
    /// A server that speaks OpenAI's Responses API.
    #[strum(serialize = "openai-responses")]
    OpenAiResponses,
    /// A server that speaks OpenAI's Chat Completions, on OpenAI's and Azure's own hosts too.
    #[strum(serialize = "openai-chat")]
    OpenAiChat,
}

pub(crate) struct ProviderInfo {
    /// The variable that selects the provider.
    pub switch: Option<&'static str>,
    /// Credential variables that only an agent has a use for. Child processes never get them.
    pub credentials: &'static [&'static str],
    /// Credential variables that a job may need too. Child processes get them unless the run uses this provider.
    pub shared_credentials: &'static [&'static str],
    /// Whether the provider has the Claude models, and so a default model and a small one.
    pub serves_claude: bool,
    /// Whether the provider can search the web on its side, which the WebSearch tool needs.
    pub has_web_search: bool,
    /// The provider's name in OpenTelemetry's GenAI conventions.
    #[cfg_attr(not(feature = "telemetry"), expect(dead_code))]
    pub telemetry_name: &'static str,
}

impl Provider {
    /// Every provider.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The provider's name in flags, and before the colon in `provider:model`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The provider in a model name of the form `provider:model`.
    pub(crate) fn from_prefix(model: &str) -> Option<Self> {
        model.trim().split_once(':')?.0.parse().ok()
    }

    pub(crate) fn info(self) -> ProviderInfo {
        match self {
            Self::Anthropic => ProviderInfo {
                switch: None,
                credentials: &[
                    "ANTHROPIC_API_KEY",
                    "ANTHROPIC_AUTH_TOKEN",
                    "ANTHROPIC_CUSTOM_HEADERS",
                    "ANTHROPIC_IDENTITY_TOKEN",
                    "ANTHROPIC_IDENTITY_TOKEN_FILE",
                    "CLAUDE_CODE_OAUTH_TOKEN",
                ],
                shared_credentials: &[],
                serves_claude: true,
                has_web_search: true,
                telemetry_name: "anthropic",
            },
            Self::Bedrock => ProviderInfo {
                switch: Some("CLAUDE_CODE_USE_BEDROCK"),
                credentials: &["AWS_BEARER_TOKEN_BEDROCK"],
                shared_credentials: &[
                    "AWS_ACCESS_KEY_ID",
                    "AWS_SECRET_ACCESS_KEY",
                    "AWS_SESSION_TOKEN",
                    "AWS_WEB_IDENTITY_TOKEN_FILE",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                ],
                serves_claude: true,
                has_web_search: false,
                telemetry_name: "aws.bedrock",
            },
            Self::Vertex => ProviderInfo {
                switch: Some("CLAUDE_CODE_USE_VERTEX"),
                credentials: &[],
                shared_credentials: &["GOOGLE_APPLICATION_CREDENTIALS"],
                serves_claude: true,
                has_web_search: true,
                telemetry_name: "gcp.vertex_ai",
            },
            Self::Foundry => ProviderInfo {
                switch: Some("CLAUDE_CODE_USE_FOUNDRY"),
                credentials: &["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"],
                shared_credentials: &[],
                serves_claude: true,
                has_web_search: true,
                telemetry_name: "azure.ai.inference",
            },
            Self::OpenAi | Self::OpenAiResponses | Self::OpenAiChat => ProviderInfo {
                switch: None,
                credentials: &[],
                shared_credentials: &["OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS"],
                serves_claude: false,
                has_web_search: false,
                telemetry_name: "openai",
            },
        }
    }
}
