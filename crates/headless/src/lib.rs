#![doc = include_str!("../README.md")]

mod conversation;
mod encoder;
mod init;
mod line;
mod printer;
mod result;
mod system;
mod tasks;

pub use encoder::{Encoder, Options};
pub use init::{InitFacts, McpServer, PROTOCOL_VERSION, Plugin};
pub use printer::{Format, Printer};
