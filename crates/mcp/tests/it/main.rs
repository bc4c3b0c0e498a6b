//! Servers in this process and on loopback. Child processes are tested through the binary.

mod auth;
mod config;
mod hosted;
mod http;
mod recovery;
mod schemas;
mod stateless;
mod stub;
mod support;
