#![doc = include_str!("../README.md")]

mod address;
mod body;
mod client;
mod connection;
mod connector;
mod dial;
mod error;
mod proxy;
mod timeouts;
mod tls;

pub use address::is_public;
pub use body::Body;
pub use client::{Client, ClientBuilder};
pub use error::{Error, ErrorKind};
pub use timeouts::Timeouts;
