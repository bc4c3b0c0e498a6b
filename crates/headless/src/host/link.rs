//! The way to the host: what we write, and our requests that it has yet to answer.

use std::{collections::HashMap, io, sync::Arc};

use agent_core::{CancellationToken, Id, ToolUse};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};

use super::{HostOptions, StateMessages};
use crate::{line::to_line, system::system};

/// How many lines may wait for a slow host before whoever has more must wait too.
const OUTBOX_LINES: usize = 16;
/// A host that takes this much within its time is slow, and not gone.
const WRITE_BYTES: usize = 64 << 10;

/// The host's answer, or why there is none.
pub(super) type Answer = Result<Value, String>;

#[derive(Clone)]
pub(super) struct Link(Arc<Shared>);

struct Shared {
    outbox: mpsc::Sender<String>,
    state: Mutex<State>,
    asked: Notify,
    finished: CancellationToken,
    options: HostOptions,
}

struct State {
    session: Id,
    /// `None` once the host can answer no more.
    waiting: Option<HashMap<String, oneshot::Sender<Answer>>>,
    /// A permission request from before a resume, which no turn has come to yet.
    reopened: Option<(ToolUse, Pending)>,
}

/// A request that has been sent. Dropping it unanswered withdraws it.
pub(super) struct Pending {
    link: Link,
    id: String,
    answer: oneshot::Receiver<Answer>,
}

impl Link {
    pub(super) fn new(options: &HostOptions) -> (Self, mpsc::Receiver<String>) {
        let (outbox, lines) = mpsc::channel(OUTBOX_LINES);
        let state = Mutex::new(State { session: Id::random(), waiting: Some(HashMap::new()), reopened: None });
        // Clones of the options share their tokens, and one host's leaving must not end another's session.
        let options = HostOptions { host_gone: options.host_gone.child_token(), ..options.clone() };
        let (asked, finished) = (Notify::new(), CancellationToken::new());
        (Self(Arc::new(Shared { outbox, state, asked, finished, options })), lines)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Writes lines until [`finish`](Self::finish). After an error they are dropped, so nobody waits for a dead host.
    pub(super) async fn deliver(
        &self,
        mut lines: mpsc::Receiver<String>,
        mut output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let HostOptions { patience, host_gone, .. } = &self.0.options;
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
                    let stalled = |_| io::Error::other(format!("the host took no output for {patience:?}"));
                    timeout(*patience, write).await.map_err(stalled)??;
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

    /// Ends when the caller wants the session to end, or the host has gone.
    pub(super) async fn stopped(&self) {
        self.0.options.host_gone.run_until_cancelled(self.0.options.stop.cancelled()).await;
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.options.stop.is_cancelled() || self.0.options.host_gone.is_cancelled()
    }

    /// Names this session in the messages that no event stands for.
    pub(super) fn follow(&self, session: Id) {
        self.state().session = session;
    }

    pub(super) fn session(&self) -> Id {
        self.state().session
    }

    pub(super) async fn send(&self, message: &Value) {
        let _ = self.0.outbox.send(to_line(message) + "\n").await;
    }

    pub(super) async fn send_all(&self, messages: Vec<Value>) {
        for message in messages {
            self.send(&message).await;
        }
    }

    /// For a thread that may block.
    pub(super) fn send_blocking(&self, message: &Value) {
        let _ = self.0.outbox.blocking_send(to_line(message) + "\n");
    }

    pub(super) async fn send_system(&self, subtype: &str, fields: Value) {
        let mut message = system(subtype, fields);
        message["uuid"] = json!(Id::random());
        message["session_id"] = json!(self.state().session);
        self.send(&message).await;
    }

    pub(super) async fn notice(&self, text: impl Into<String>) {
        self.send_system("notice", json!({"message": text.into()})).await;
    }

    pub(super) async fn announce(&self, state: &str) {
        let fields = match self.0.options.states {
            StateMessages::Off => return,
            StateMessages::HostOnly => json!({"state": state, "sdk_host_only": true}),
            StateMessages::All => json!({"state": state}),
        };
        self.send_system("session_state_changed", fields).await;
    }

    pub(super) async fn respond(&self, id: &Value, answer: Answer) {
        let response = match answer {
            Ok(response) => json!({"subtype": "success", "request_id": id, "response": response}),
            Err(error) => json!({"subtype": "error", "request_id": id, "error": error}),
        };
        self.send(&json!({"type": "control_response", "response": response})).await;
    }

    pub(super) async fn ask(&self, request: Value) -> Answer {
        self.put(Id::random().to_string(), request).await.answer().await
    }

    pub(super) async fn put(&self, id: String, request: Value) -> Pending {
        let (sender, answer) = oneshot::channel();
        let room = self.0.outbox.reserve().await;
        if let (Some(waiting), Ok(room)) = (&mut self.state().waiting, room) {
            room.send(to_line(&json!({"type": "control_request", "request_id": id, "request": request})) + "\n");
            waiting.insert(id.clone(), sender);
        }
        self.0.asked.notify_one();
        Pending { link: self.clone(), id, answer }
    }

    /// Gives an answer to whoever waits for it. Returns whether anybody did.
    pub(super) fn resolve(&self, id: &str, answer: Answer) -> bool {
        let waiting = self.state().waiting.as_mut().and_then(|waiting| waiting.remove(id));
        waiting.is_some_and(|waiting| waiting.send(answer).is_ok())
    }

    /// Whether a request whose id begins so is unanswered.
    pub(super) fn awaits(&self, prefix: &str) -> bool {
        self.state().waiting.iter().flat_map(HashMap::keys).any(|id| id.starts_with(prefix))
    }

    pub(super) async fn next_request(&self) {
        self.0.asked.notified().await;
    }

    pub(super) fn keep_reopened(&self, call: ToolUse, pending: Pending) {
        self.state().reopened = Some((call, pending));
    }

    pub(super) fn has_reopened_answer(&self) -> bool {
        self.state().reopened.as_ref().is_some_and(|(_, pending)| !pending.answer.is_empty())
    }

    /// An answer counts only for the very call that was asked about, whatever hooks have made of it since.
    pub(super) fn take_reopened(&self, call: &ToolUse) -> Option<Pending> {
        let (asked, pending) = self.take_any_reopened()?;
        (asked.id == call.id && asked.input == call.input).then_some(pending)
    }

    pub(super) fn take_any_reopened(&self) -> Option<(ToolUse, Pending)> {
        self.state().reopened.take()
    }

    /// Fails every request, now and later.
    pub(super) fn end_input(&self) {
        self.state().waiting = None;
    }
}

impl Pending {
    pub(super) async fn answer(mut self) -> Answer {
        let patience = self.link.0.options.patience;
        match timeout(patience, &mut self.answer).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(_)) => Err("the host's input ended before it answered".to_owned()),
            Err(_) => Err(format!("the host gave no answer for {patience:?}")),
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let unanswered = self.link.state().waiting.as_mut().and_then(|waiting| waiting.remove(&self.id));
        if unanswered.is_none() {
            return;
        }
        let line = to_line(&json!({"type": "control_cancel_request", "request_id": self.id})) + "\n";
        let outbox = self.link.0.outbox.clone();
        if let (Err(mpsc::error::TrySendError::Full(line)), Ok(runtime)) =
            (self.link.0.outbox.try_send(line), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { outbox.send(line).await });
        }
    }
}
