//! One module for each provider: its address, its credential, and how its wire differs.

pub(crate) mod anthropic;
#[cfg(feature = "bedrock")]
pub(crate) mod bedrock;
pub(crate) mod foundry;
pub(crate) mod openai;
#[cfg(feature = "vertex")]
pub(crate) mod vertex;
