//! The connection to the host: the lines that we write, and our requests that it has yet to answer.

use std::{collections::HashMap, io, sync::Arc};

use agent_core::{CancellationToken, Id, ToolUse};
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde_json::Value;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};

use super::{HostOptions, StateMessages};
use crate::{
    line::to_line,
    protocol::{
        StreamMessage, SystemEvent,
        control::{AgentLine, AgentRequest, ControlResponse, ResponseBody},
    },
};

/// How many lines are buffered for a slow host before senders wait.
const OUTBOX_LINES: usize = 16;
/// A host that reads this much within the timeout is only slow, and not gone.
const WRITE_BYTES: usize = 64 << 10;

/// The host's answer, or why there is none.
pub(super) type Answer = Result<Value, String>;

#[derive(Clone)]
pub(super) struct Connection(Arc<ConnectionInner>);

struct ConnectionInner {
    outbox: mpsc::Sender<String>,
    state: Mutex<ConnectionState>,
    request_sent: Notify,
    finished: CancellationToken,
    options: HostOptions,
}

struct ConnectionState {
    session: Id,
    /// The unanswered requests, by id; `None` once the host's input has ended.
    waiting: Option<HashMap<String, oneshot::Sender<Answer>>>,
    /// The permission request that was sent again after a resume, until a turn reaches its tool call.
    resumed: Option<(ToolUse, PendingRequest)>,
}

/// A request that has been sent. Dropping it unanswered cancels it.
pub(super) struct PendingRequest {
    connection: Connection,
    id: String,
    answer: oneshot::Receiver<Answer>,
}

impl Connection {
    pub(super) fn new(options: &HostOptions) -> (Self, mpsc::Receiver<String>) {
        let (outbox, lines) = mpsc::channel(OUTBOX_LINES);
        let state = Mutex::new(ConnectionState { session: Id::random(), waiting: Some(HashMap::new()), resumed: None });
        // Clones of the options share their tokens, and one host's leaving must not end another's session.
        let options = HostOptions { host_gone: options.host_gone.child_token(), ..options.clone() };
        let (request_sent, finished) = (Notify::new(), CancellationToken::new());
        (Self(Arc::new(ConnectionInner { outbox, state, request_sent, finished, options })), lines)
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.0.state.lock()
    }

    /// Writes lines until [`finish`](Self::finish). After an error they are dropped, so nobody waits for a dead host.
    pub(super) async fn write_lines(
        &self,
        mut lines: mpsc::Receiver<String>,
        mut output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let HostOptions { host_timeout, host_gone, .. } = &self.0.options;
        let writing = async {
            let mut batch = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    _ = lines.recv_many(&mut batch, OUTBOX_LINES) => {}
                    () = self.0.finished.cancelled() => return Ok(()),
                }
                let text: String = batch.drain(..).collect();
                for piece in text.as_bytes().chunks(WRITE_BYTES) {
                    let write = async { output.write_all(piece).await.and(output.flush().await) };
                    let stalled = |_| io::Error::other(format!("the host took no output for {host_timeout:?}"));
                    timeout(*host_timeout, write).await.map_err(stalled)??;
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = writing => outcome,
            () = host_gone.cancelled() => Err(io::Error::other("the host has gone")),
        };
        outcome.inspect_err(|_| host_gone.cancel())
    }

    pub(super) fn finish(&self) {
        self.0.finished.cancel();
    }

    /// Waits until the caller stops the session or the host has gone.
    pub(super) async fn stopped(&self) {
        self.0.options.host_gone.run_until_cancelled(self.0.options.stop.cancelled()).await;
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.options.stop.is_cancelled() || self.0.options.host_gone.is_cancelled()
    }

    /// Sets the session id for the messages that come from no event.
    pub(super) fn set_session(&self, session: Id) {
        self.state().session = session;
    }

    pub(super) fn session(&self) -> Id {
        self.state().session
    }

    pub(super) async fn send(&self, message: &impl Serialize) {
        let _ = self.0.outbox.send(to_line(message) + "\n").await;
    }

    pub(super) async fn send_all(&self, messages: Vec<StreamMessage>) {
        for message in messages {
            self.send(&message).await;
        }
    }

    /// Sends a line from a thread that may block.
    pub(super) fn send_blocking(&self, message: &AgentLine) {
        let _ = self.0.outbox.blocking_send(to_line(message) + "\n");
    }

    pub(super) async fn send_system(&self, event: SystemEvent) {
        self.send(&StreamMessage { kind: event.into(), uuid: Id::random(), session_id: self.session() }).await;
    }

    pub(super) async fn notice(&self, message: String) {
        self.send_system(SystemEvent::Notice { message }).await;
    }

    pub(super) async fn send_state(&self, state: &str) {
        if self.0.options.states != StateMessages::Off {
            let sdk_host_only = self.0.options.states == StateMessages::HostOnly;
            self.send_system(SystemEvent::SessionStateChanged { state: state.into(), sdk_host_only }).await;
        }
    }

    pub(super) async fn respond(&self, request_id: Value, answer: Result<ResponseBody, String>) {
        let response = match answer {
            Ok(response) => ControlResponse::Success { request_id, response },
            Err(error) => ControlResponse::Error { request_id, error },
        };
        self.send(&AgentLine::ControlResponse { response }).await;
    }

    pub(super) async fn request(&self, request: AgentRequest) -> Answer {
        self.send_request(Id::random().to_string(), request).await.answer().await
    }

    pub(super) async fn send_request(&self, id: String, request: AgentRequest) -> PendingRequest {
        let (sender, answer) = oneshot::channel();
        let room = self.0.outbox.reserve().await;
        if let (Some(waiting), Ok(room)) = (&mut self.state().waiting, room) {
            room.send(to_line(&AgentLine::ControlRequest { request_id: id.clone(), request }) + "\n");
            waiting.insert(id.clone(), sender);
        }
        self.0.request_sent.notify_one();
        PendingRequest { connection: self.clone(), id, answer }
    }

    /// Completes the request with this id. Returns whether it was pending.
    pub(super) fn resolve(&self, id: &str, answer: Answer) -> bool {
        let waiting = self.state().waiting.as_mut().and_then(|waiting| waiting.remove(id));
        waiting.is_some_and(|waiting| waiting.send(answer).is_ok())
    }

    /// Whether a request whose id has this prefix is unanswered.
    pub(super) fn has_pending(&self, prefix: &str) -> bool {
        self.state().waiting.iter().flat_map(HashMap::keys).any(|id| id.starts_with(prefix))
    }

    pub(super) async fn request_sent(&self) {
        self.0.request_sent.notified().await;
    }

    pub(super) fn keep_resumed(&self, call: ToolUse, pending: PendingRequest) {
        self.state().resumed = Some((call, pending));
    }

    pub(super) fn has_resumed_answer(&self) -> bool {
        self.state().resumed.as_ref().is_some_and(|(_, pending)| !pending.answer.is_empty())
    }

    /// Takes the resumed request. Its answer counts only if hooks have left this call exactly as the host saw it.
    pub(super) fn take_resumed(&self, call: &ToolUse) -> Option<PendingRequest> {
        let (asked, pending) = self.take_any_resumed()?;
        (asked.id == call.id && asked.input == call.input).then_some(pending)
    }

    pub(super) fn take_any_resumed(&self) -> Option<(ToolUse, PendingRequest)> {
        self.state().resumed.take()
    }

    /// Fails every request, now and later.
    pub(super) fn end_input(&self) {
        self.state().waiting = None;
    }
}

impl PendingRequest {
    pub(super) async fn answer(mut self) -> Answer {
        let host_timeout = self.connection.0.options.host_timeout;
        match timeout(host_timeout, &mut self.answer).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => Err("the host's input ended before it answered".to_owned()),
            Err(_) => Err(format!("the host gave no answer for {host_timeout:?}")),
        }
    }
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        let unanswered = self.connection.state().waiting.as_mut().and_then(|waiting| waiting.remove(&self.id));
        if unanswered.is_none() {
            return;
        }
        let line = to_line(&AgentLine::ControlCancelRequest { request_id: self.id.clone() }) + "\n";
        let outbox = self.connection.0.outbox.clone();
        if let (Err(mpsc::error::TrySendError::Full(line)), Ok(runtime)) =
            (self.connection.0.outbox.try_send(line), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { outbox.send(line).await });
        }
    }
}
