//! One module for each provider: its address, its credential, and how its wire differs.

pub(crate) mod anthropic;
pub(crate) mod foundry;
pub(crate) mod openai;
