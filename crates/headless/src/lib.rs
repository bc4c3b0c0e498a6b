#![doc = include_str!("../README.md")]

mod conversation;
mod defuse;
mod encoder;
#[cfg(feature = "host")]
mod host;
mod init;
mod line;
mod printer;
mod result;
mod system;
mod tasks;

pub use defuse::{defuse, defuse_json};
pub use encoder::{Encoder, Options};
#[cfg(feature = "host")]
pub use host::{HostEnding, HostOptions, HostSession, StateMessages};
pub use init::{InitFacts, McpServer, PROTOCOL_VERSION, Plugin};
pub use printer::{Format, Printer};
