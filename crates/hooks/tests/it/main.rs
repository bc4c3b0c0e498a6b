//! Tests through the public API, with real commands.

mod answers;
mod callbacks;
mod config;
mod refusals;
mod running;
mod setup;
