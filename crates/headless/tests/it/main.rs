//! Tests through the public API.

mod encoding;
mod events;
mod printing;
mod protocol;
mod results;
