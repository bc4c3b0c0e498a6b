#![doc = include_str!("../README.md")]

mod answer;
mod api;
mod cache;
mod dialect;
mod digest;
mod fakes;
mod gate;
mod generation;
mod log;
mod prompt;
mod received;
mod rejection;
mod reply;
mod script;
mod server;
mod signature;
mod stream;
mod validate;
mod watched;
mod wire;

pub use answer::{Answer, Fault, Framing, call, computed, error, hang, raw, reset, say, think};
pub use dialect::ChatServer;
pub use fakes::{FixedPolicy, FnTool, MemoryJournal, ScriptedModel};
pub use gate::Gate;
pub use log::Log;
pub use received::Received;
pub use rejection::Rejection;
pub use script::Script;
pub use server::{Server, ServerBuilder};
pub use validate::{Rules, validate, validate_request};
