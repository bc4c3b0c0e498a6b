#![doc = include_str!("../README.md")]

pub mod git;

mod capture;
mod child;
mod command;
mod descendants;
mod error;
mod exit;
mod guard;
mod hangup;
mod launcher;
mod orphans;
mod procfs;
mod registry;
mod running;
mod sandbox;
mod standby;

pub use capture::{Capture, Output};
pub use child::{Child, Pipes};
pub use command::Command;
pub use descendants::Descendants;
pub use error::Error;
pub use exit::Exit;
pub use guard::Guard;
pub use hangup::ignores_hangup;
pub use launcher::Launcher;
pub use running::{Progress, Running};
pub use sandbox::{
    Enforcement, HostPattern, HostRules, Listeners, Refusal, Sandbox, SandboxBuilder, SandboxError, SandboxMode, Watch,
};
pub use standby::Standby;
