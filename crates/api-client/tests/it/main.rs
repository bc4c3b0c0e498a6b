//! The Anthropic provider against a scripted API, and the wrappers against a scripted model.

mod caching;
mod credentials;
mod failures;
mod first_call;
mod parameters;
mod policy;
mod replies;
mod support;
