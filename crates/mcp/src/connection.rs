//! Requests to a connected server, as plain JSON: one odd entry in a list must not cost the others.

use std::time::Duration;

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, CustomRequest, ErrorCode},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Value, json};

use crate::{
    McpServerInfo,
    error::{Failure, FailureKind},
    transport::{Session, send_error},
};

const MAX_PAGES: usize = 100;
const MAX_ENTRIES: usize = 2_000;

#[derive(Clone)]
pub(crate) struct Connection {
    peer: Peer<RoleClient>,
    /// The result of `initialize`.
    initialize_result: Value,
}

impl Connection {
    pub(crate) fn new(session: &Session) -> Self {
        Self { peer: session.peer().clone(), initialize_result: json!(session.peer().peer_info()) }
    }

    pub(crate) fn info(&self) -> Option<McpServerInfo> {
        let field = |name: &str| self.initialize_result["serverInfo"][name].as_str().map(str::to_owned);
        Some(McpServerInfo { name: field("name")?, version: field("version")? })
    }

    pub(crate) fn has_capability(&self, capability: &str) -> bool {
        self.initialize_result["capabilities"][capability].is_object()
    }

    /// Dropping the future tells the server that the answer is no longer wanted.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value, Failure> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sending = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut cancel_on_drop = scopeguard::guard(sending.await.map_err(failure)?, cancel);
        let answer = (&mut cancel_on_drop.rx).await;
        scopeguard::ScopeGuard::into_inner(cancel_on_drop);
        Ok(json!(answer.map_err(|_| Failure::closed())?.map_err(failure)?))
    }

    /// The entries under `key` on every page of a list. A server that lacks the method has none.
    pub(crate) async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, Failure> {
        let (mut entries, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let mut page = match self.request(method, params).await {
                Err(failure) if failure.kind == FailureKind::NoSuchMethod => return Ok(entries),
                page => page?,
            };
            let listed = page.get_mut(key).and_then(Value::as_array_mut);
            entries.append(listed.ok_or_else(|| Failure::other(format!("its answer to {method} has no `{key}`")))?);
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                _ if entries.len() > MAX_ENTRIES => break,
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(entries),
            }
        }
        Err(Failure::other(format!("its list of {key} is longer than {MAX_ENTRIES} entries or {MAX_PAGES} pages")))
    }
}

/// Fails `work` if the server has not answered within `limit`.
pub(crate) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.map_err(|_| Failure::other(format!("it gave no answer in {limit:?}")))?
}

fn cancel(request: RequestHandle<RoleClient>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(request.cancel(None));
    }
}

fn failure(error: ServiceError) -> Failure {
    match error {
        ServiceError::McpError(error) => {
            let lacks_method = error.code == ErrorCode::METHOD_NOT_FOUND;
            let kind = if lacks_method { FailureKind::NoSuchMethod } else { FailureKind::Other };
            Failure::new(kind, format!("{} (error {})", error.message, error.code.0))
        }
        ServiceError::TransportSend(error) => send_error(&error),
        ServiceError::TransportClosed => Failure::closed(),
        ServiceError::ResponseTooLarge { max_line_length } => {
            Failure::other(format!("it sent a message of more than {} MiB", max_line_length >> 20))
        }
        other => Failure::other(other),
    }
}
