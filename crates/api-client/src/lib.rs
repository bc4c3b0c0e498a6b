#![doc = include_str!("../README.md")]

mod auth;
mod base_url;
mod endpoint;
mod errors;
mod fallback;
mod gate;
mod json;
mod messages;
mod model_ext;
mod options;
mod provider_data;
mod quirks;
mod resolved_model;
mod retry;
mod router;
mod stream;

/// One module for each provider. Each builds a `WireRequest`, picks the `ReplyFormat` that reads the response, and
/// gives both to its `Endpoint`.
mod providers {
    pub(crate) mod anthropic;
    #[cfg(feature = "bedrock")]
    pub(crate) mod bedrock;
    pub(crate) mod foundry;
    pub(crate) mod openai;
    #[cfg(feature = "vertex")]
    pub(crate) mod vertex;
}

pub use agent_core;
pub use agent_transport;
pub use auth::{Credential, CredentialSource, Federation};
pub use fallback::{Fallback, FallbackModels};
pub use gate::BackoffGate;
pub use model_ext::ModelExt;
pub use options::{Caching, ConfigError, Options};
#[cfg(feature = "bedrock")]
pub use providers::bedrock::{AwsCredentials, Bedrock};
#[cfg(feature = "vertex")]
pub use providers::vertex::{GoogleCredentials, Vertex};
pub use providers::{anthropic::Anthropic, foundry::Foundry, openai::OpenAi};
pub use retry::{Retry, default_retry_policy};
pub use router::Router;
