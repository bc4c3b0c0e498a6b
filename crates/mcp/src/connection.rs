//! Requests to a connected server, as plain JSON: one odd entry in a list must not cost the others.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use agent_core::TraceContext;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, CustomRequest, SubscriptionFilter},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::{
    McpServerInfo, elicitation,
    error::{Failure, FailureKind},
    transport::{Handler, Session, send_error},
};

const MAX_PAGES: usize = 100;
const MAX_ENTRIES: usize = 2_000;
const MAX_INPUT_ROUNDS: u32 = 10;
/// The first revision without a handshake. Revisions are dates, and sort as text.
const STATELESS_REVISION: &str = "2026-07-28";

pub(crate) struct Connection {
    peer: Peer<RoleClient>,
    handler: Handler,
    /// What the server said of itself when the session began.
    description: Value,
}

impl Connection {
    pub(crate) fn new(session: &Session) -> Self {
        let peer = session.peer().clone();
        Self { description: json!(peer.peer_info()), handler: session.service().clone(), peer }
    }

    pub(crate) fn info(&self) -> Option<McpServerInfo> {
        let field = |name: &str| self.description["serverInfo"][name].as_str().map(str::to_owned);
        Some(McpServerInfo { name: field("name")?, version: field("version")? })
    }

    pub(crate) fn instructions(&self) -> &str {
        self.description["instructions"].as_str().unwrap_or_default().trim()
    }

    pub(crate) fn has_capability(&self, capability: &str) -> bool {
        self.description["capabilities"][capability].is_object()
    }

    pub(crate) fn has_extension(&self, id: &str) -> bool {
        self.description["capabilities"]["extensions"][id].is_object()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.peer.is_transport_closed()
    }

    fn is_stateless(&self) -> bool {
        self.description["protocolVersion"].as_str() >= Some(STATELESS_REVISION)
    }

    /// Sends a request, and sends it again with the input that the server asks for until there is a result.
    pub(crate) async fn request(
        &self,
        method: &str,
        params: Value,
        trace: Option<&TraceContext>,
    ) -> Result<Value, Failure> {
        let mut sent = params.clone();
        for round in 0..MAX_INPUT_ROUNDS {
            let result = self.send(method, sent, trace).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            sent = params.clone();
            match result["inputRequests"].as_object().filter(|requests| !requests.is_empty()) {
                Some(requests) => sent["inputResponses"] = self.answer(requests).await?,
                // With nothing to answer, the server only wants more time.
                None => sleep(Duration::from_millis(100) * round).await,
            }
            if let Some(state) = result.get("requestState").filter(|state| !state.is_null()) {
                sent["requestState"] = state.clone();
            }
        }
        Err(Failure::other(format!("it still asked for input after {MAX_INPUT_ROUNDS} rounds")))
    }

    async fn answer(&self, requests: &Map<String, Value>) -> Result<Value, Failure> {
        let (Handler { server, elicitor, .. }, mut answers) = (&self.handler, Map::new());
        for (key, request) in requests {
            if request["method"] != "elicitation/create" {
                return Err(Failure::other(format!("it asked for {}, which is not supported", request["method"])));
            }
            answers.insert(key.clone(), elicitation::answer(elicitor.as_deref(), server, &request["params"]).await);
        }
        Ok(answers.into())
    }

    /// Dropping the future tells the server that the answer is no longer wanted.
    async fn send(&self, method: &str, params: Value, trace: Option<&TraceContext>) -> Result<Value, Failure> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let mut options = PeerRequestOptions::no_options();
        options.meta = trace.and_then(|trace| serde_json::from_value(Value::from_iter(trace.fields())).ok());
        let sending = self.peer.send_cancellable_request(request, options);
        let mut cancel_on_drop = scopeguard::guard(sending.await.map_err(failure)?, cancel);
        let answer = (&mut cancel_on_drop.rx).await;
        scopeguard::ScopeGuard::into_inner(cancel_on_drop);
        Ok(json!(answer.map_err(|_| Failure::closed())?.map_err(failure)?))
    }

    /// The entries under `key` on every page of a list. A server that lacks the method has none.
    pub(crate) async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, Failure> {
        let (mut entries, mut params, mut cursors) = (Vec::new(), json!({}), HashSet::new());
        for _ in 0..MAX_PAGES {
            let mut page = match self.request(method, params, None).await {
                Err(failure) if failure.kind == FailureKind::NoSuchMethod => return Ok(entries),
                page => page?,
            };
            let listed = page.get_mut(key).and_then(Value::as_array_mut);
            entries.append(listed.ok_or_else(|| Failure::other(format!("its answer to {method} has no `{key}`")))?);
            // Older servers end a list with an empty cursor.
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty() || self.is_stateless()) {
                _ if entries.len() > MAX_ENTRIES => break,
                Some(cursor) if cursors.insert(cursor.to_owned()) => params = json!({"cursor": cursor}),
                _ => return Ok(entries),
            }
        }
        Err(Failure::other(format!("its list of {key} is longer than {MAX_ENTRIES} entries or {MAX_PAGES} pages")))
    }

    /// Sets `stale` when lists change, for a server that tells only its subscribers. Returns if there can be no news.
    pub(crate) async fn subscribe(&self, stale: &AtomicBool) {
        let changes = |list: &str| (self.description["capabilities"][list]["listChanged"] == true).then_some(true);
        let mut filter = SubscriptionFilter::new();
        (filter.tools_list_changed, filter.prompts_list_changed) = (changes("tools"), changes("prompts"));
        if !self.is_stateless() || filter == SubscriptionFilter::new() {
            return;
        }
        let mut pause = Duration::from_secs(1);
        loop {
            match self.peer.listen(filter.clone()).await {
                Ok(mut subscription) => {
                    // A list may have changed while nobody listened.
                    stale.store(true, Ordering::Relaxed);
                    while let Ok(Some(_)) = subscription.next().await {
                        stale.store(true, Ordering::Relaxed);
                    }
                }
                Err(ServiceError::McpError(_)) => return,
                Err(_) => {}
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(60));
        }
    }
}

/// Fails `work` if the server has not answered within `limit`.
pub(crate) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let timed_out = |_| Failure::new(FailureKind::TimedOut, format!("it gave no answer in {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

fn cancel(request: RequestHandle<RoleClient>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(request.cancel(None));
    }
}

fn failure(error: ServiceError) -> Failure {
    match error {
        ServiceError::McpError(error) => Failure::rejected(error.code.0, &error.message, error.data.as_ref()),
        ServiceError::TransportSend(error) => send_error(&error),
        ServiceError::TransportClosed => Failure::closed(),
        ServiceError::ResponseTooLarge { max_line_length } => {
            Failure::other(format!("it sent a message of more than {} MiB", max_line_length >> 20))
        }
        other => Failure::other(other),
    }
}
