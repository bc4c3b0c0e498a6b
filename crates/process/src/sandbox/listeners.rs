//! The sockets through which commands reach what lies outside the sandbox.

use std::net::{SocketAddr, TcpListener};

/// Sockets that commands can connect to, and that the caller of [`SandboxBuilder::proxy`](super::SandboxBuilder::proxy)
/// must serve.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listeners {
    /// Where commands expect an HTTP proxy.
    pub proxy: TcpListener,
    /// With a private network, one for each allowed server on the host's loopback. Its connections are to be passed on
    /// to the first of the addresses that answers.
    pub relays: Vec<(TcpListener, Vec<SocketAddr>)>,
}
