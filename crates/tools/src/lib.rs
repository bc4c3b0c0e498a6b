#![doc = include_str!("../README.md")]

mod conversation;
mod executor;
mod files;
mod input;
mod shell;
mod tasks;
mod web;

pub use conversation::*;
pub use executor::*;
pub use files::*;
pub use shell::*;
pub use tasks::*;
pub use web::*;
