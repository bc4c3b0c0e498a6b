#![doc = include_str!("../README.md")]

mod capture;
mod child;
mod command;
mod error;
mod exit;
mod family;
mod launcher;
mod running;

pub use capture::{Capture, Output};
pub use child::{Child, Pipes};
pub use command::Command;
pub use error::Error;
pub use exit::Exit;
pub use launcher::Launcher;
pub use running::{Progress, Running};
