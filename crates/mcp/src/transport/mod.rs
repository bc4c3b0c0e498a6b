//! The three ways to reach a server. Only this module and `connection` use `rmcp`.

mod handler;
mod hosted;
mod http;
mod stdio;

use std::{sync::Arc, time::Duration};

pub(crate) use handler::Handler;
pub(crate) use hosted::Inboxes;
pub use hosted::McpHost;
use rmcp::{
    RoleClient,
    service::{ClientInitializeError, RunningService, serve_client},
    transport::{DynamicTransportError, Transport},
};
pub(crate) use stdio::Process;

use crate::{
    builder::ServerContext,
    config::Endpoint,
    error::{Failure, FailureKind},
};

/// The largest message that is taken from a server.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(crate) type Session = RunningService<RoleClient, Handler>;

/// Connects and initializes a session. A child is left in `process` whatever happens, for the caller to end.
pub(crate) async fn open(
    endpoint: &Endpoint,
    handler: Handler,
    context: &ServerContext,
    idle_timeout: Duration,
    process: &mut Option<Process>,
) -> Result<Session, Failure> {
    match endpoint {
        Endpoint::Stdio { command, args, env, folder } => {
            let (child, transport) = stdio::spawn(command, args, env, folder.as_deref(), context).await?;
            tokio::select! {
                biased;
                session = handshake(handler, transport) => session,
                () = process.insert(child).exited() => Err(Failure::closed()),
            }
        }
        Endpoint::Http { url, headers } => {
            handshake(handler, http::transport(context.client.clone(), url, headers, idle_timeout)).await
        }
        Endpoint::Hosted => {
            let host =
                context.host.as_ref().ok_or_else(|| Failure::other("it is of type `sdk`, and there is no host"))?;
            let transport = hosted::Hosted::new(Arc::clone(host), &handler.server, &context.inboxes);
            handshake(handler, transport).await
        }
    }
}

async fn handshake(handler: Handler, transport: impl Transport<RoleClient> + 'static) -> Result<Session, Failure> {
    serve_client(handler, transport).await.map_err(|error| match error {
        ClientInitializeError::TransportError { error, .. } => send_error(&error),
        ClientInitializeError::ConnectionClosed(_) => Failure::closed(),
        ClientInitializeError::JsonRpcError(error) => Failure::other(error.message),
        other => Failure::other(other),
    })
}

/// The library's own wording names Rust types, so the cause is taken from inside it.
pub(crate) fn send_error(error: &DynamicTransportError) -> Failure {
    match error.error.downcast_ref::<http::Error>() {
        Some(http::Error::Client(failure)) => failure.clone(),
        Some(other) => Failure::other(other),
        None => Failure::new(FailureKind::Closed, &error.error),
    }
}
