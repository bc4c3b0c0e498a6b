//! The client against servers on loopback.

mod bodies;
mod connections;
mod peers;
mod proxies;
mod tls;
