#![doc = include_str!("../README.md")]

mod base_url;
mod credential;
mod endpoint;
mod failure;
mod fallback;
mod gate;
mod json;
mod messages;
mod model_ext;
mod options;
mod providers;
mod refresh;
mod retry;
mod router;
mod stream;
mod target;

pub use agent_core;
pub use agent_transport;
pub use credential::{Credential, CredentialSource};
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
