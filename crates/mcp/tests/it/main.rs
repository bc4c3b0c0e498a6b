//! Servers in this process and on loopback. Child processes are tested through the binary.

mod config;
mod hosted;
mod http;
mod support;
