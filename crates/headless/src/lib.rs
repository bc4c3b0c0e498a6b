#![doc = include_str!("../README.md")]

pub mod protocol;

mod conversation;
mod defuse;
mod encoder;
#[cfg(feature = "host")]
mod host;
mod line;
mod printer;
mod result;
mod system;
mod tasks;

pub use defuse::{defuse, defuse_json};
pub use encoder::{Encoder, Options};
#[cfg(feature = "host")]
pub use host::{HostEnding, HostOptions, HostSession, StateMessages};
pub use printer::{Format, Printer};
pub use protocol::{InitFacts, PROTOCOL_VERSION};
