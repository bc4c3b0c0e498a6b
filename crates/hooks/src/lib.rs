#![doc = include_str!("../README.md")]

mod config;
mod env_file;
mod execution;
mod hook;
mod input;
mod malformed;
mod matcher;
mod response;
mod runner;
mod until;

pub use config::{ConfigError, HookConfig};
pub use env_file::EnvFiles;
pub use hook::{CallbackHook, HookCallback, OnFailure};
pub use runner::HookRunner;
pub use until::Until;
