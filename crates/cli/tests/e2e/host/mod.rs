//! `--input-format stream-json`: the test is the host. `cargo xtask interop sdk` has the real SDKs take its place.

mod callbacks;
pub(crate) mod driver;
mod faults;
mod input;
mod library;
mod permissions;
mod requests;
mod rewind;
mod settings;
mod setup;
mod turns;
