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
    model::ProtocolVersion,
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{DynamicTransportError, Transport},
};
pub(crate) use stdio::Process;

use crate::{
    auth::Credentials,
    builder::ServerContext,
    config::Endpoint,
    connection::with_timeout,
    error::{Failure, FailureKind},
};

/// The largest message that is taken from a server.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(crate) type Session = RunningService<RoleClient, Handler>;

/// How a session begins: revision 2026-07-28 replaced `initialize` with `server/discover`.
#[derive(Clone, Copy)]
enum Opening {
    Initialize,
    Discover,
}

/// Connects and opens a session. A child is left in `process` whatever happens, for the caller to end.
pub(crate) async fn open(
    endpoint: &Endpoint,
    mut handler: Handler,
    context: &Arc<ServerContext>,
    idle_timeout: Duration,
    process: &mut Option<Process>,
) -> Result<Session, Failure> {
    match endpoint {
        // An older program may never answer a method that it does not know, so it is not probed.
        Endpoint::Stdio { command, args, env, folder } => {
            let spawn = || stdio::spawn(command, args, env, folder.as_deref(), context);
            match begin_with_child(Opening::Initialize, handler.clone(), spawn().await?, process).await {
                Err(first) if matches!(first.kind, FailureKind::Rejected | FailureKind::NoSuchMethod) => {
                    if let Some(refusing) = process.take() {
                        refusing.end().await;
                    }
                    let again = begin_with_child(Opening::Discover, handler, spawn().await?, process);
                    with_timeout(context.start_timeout / 2, again).await.map_err(|_| first)
                }
                session => session,
            }
        }
        Endpoint::Http(remote) => {
            handler.auth_extension = remote.oauth.as_ref().map(|client| client.extension());
            let credentials = Arc::new(Credentials::new(&handler.server, remote, context));
            let attempt = |opening| {
                let transport = http::transport(credentials.clone(), handler.stale.clone(), idle_timeout);
                begin(opening, handler.clone(), transport)
            };
            // Older servers turn the probe down in every way there is, so any failure but a refused credential falls back.
            match with_timeout(context.start_timeout / 2, attempt(Opening::Discover)).await {
                Err(probe) if probe.kind != FailureKind::NeedsAuth => {
                    attempt(Opening::Initialize).await.map_err(|failure| match (probe.kind, failure.kind) {
                        (_, FailureKind::NeedsAuth) => failure,
                        (FailureKind::Transient, _) => probe,
                        _ => failure,
                    })
                }
                session => session,
            }
        }
        Endpoint::Hosted => {
            let host =
                context.host.as_ref().ok_or_else(|| Failure::other("it is of type `sdk`, and there is no host"))?;
            let transport = hosted::Hosted::new(Arc::clone(host), &handler.server, &context.inboxes);
            begin(Opening::Initialize, handler, transport).await
        }
    }
}

async fn begin_with_child(
    opening: Opening,
    handler: Handler,
    (child, transport): (Process, impl Transport<RoleClient> + 'static),
    process: &mut Option<Process>,
) -> Result<Session, Failure> {
    tokio::select! {
        biased;
        session = begin(opening, handler, transport) => session,
        () = process.insert(child).exited() => Err(Failure::closed()),
    }
}

async fn begin(
    opening: Opening,
    handler: Handler,
    transport: impl Transport<RoleClient> + 'static,
) -> Result<Session, Failure> {
    let lifecycle = match opening {
        Opening::Initialize => ClientLifecycleMode::Initialize,
        Opening::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
    };
    serve_client_with_lifecycle(handler, transport, lifecycle).await.map_err(|error| match error {
        ClientInitializeError::TransportError { error, .. } => send_error(&error),
        ClientInitializeError::ConnectionClosed(_) => Failure::closed(),
        ClientInitializeError::JsonRpcError(error) => {
            Failure::rejected(error.code.0, &error.message, error.data.as_ref())
        }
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
