//! The providers against a scripted API, and the wrappers against a scripted model.

mod caching;
mod chat_servers;
mod credentials;
mod failures;
mod federation;
mod first_call;
mod parameters;
mod policy;
mod quirks;
mod replies;
mod responses;
mod services;
mod support;
