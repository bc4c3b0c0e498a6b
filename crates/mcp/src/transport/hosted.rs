use std::{collections::HashMap, convert::Infallible, sync::Arc};

use agent_core::{PartError, async_trait};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleClient,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const INBOX_CAPACITY: usize = 16;

/// Carries JSON-RPC messages to servers that live in the caller's program, configured as `{"type": "sdk"}`.
#[async_trait]
pub trait McpHost: Send + Sync {
    /// Delivers one message. A request's answer is its JSON-RPC response; a notification's answer is ignored.
    async fn message(&self, server: &str, message: Value) -> Result<Value, PartError>;
}

/// Where each hosted server's own requests and notifications go, by its name.
#[derive(Default)]
pub(crate) struct Inboxes(Mutex<HashMap<String, mpsc::Sender<ServerJsonRpcMessage>>>);

impl Inboxes {
    pub(crate) async fn deliver(&self, server: &str, message: Value) -> Result<(), &'static str> {
        let message = serde_json::from_value(message).map_err(|_| "its message is not JSON-RPC")?;
        let inbox = self.0.lock().get(server).cloned().ok_or("it is not a running server of type `sdk`")?;
        inbox.send(message).await.map_err(|_| "it is not connected")
    }
}

pub(super) struct Hosted {
    host: Arc<dyn McpHost>,
    server: String,
    answered: mpsc::Sender<ServerJsonRpcMessage>,
    answers: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Hosted {
    pub(super) fn new(host: Arc<dyn McpHost>, server: &str, inboxes: &Inboxes) -> Self {
        let (answered, answers) = mpsc::channel(INBOX_CAPACITY);
        inboxes.0.lock().insert(server.to_owned(), answered.clone());
        Self { host, server: server.to_owned(), answered, answers }
    }
}

impl Transport<RoleClient> for Hosted {
    type Error = Infallible;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let (host, server, answered) = (self.host.clone(), self.server.clone(), self.answered.clone());
        async move {
            let answer = host.message(&server, json!(message)).await;
            if let ClientJsonRpcMessage::Request(request) = message {
                // With the receiver gone, nobody waits for the answer.
                let _ = answered.send(response(request.id, answer.map_err(String::from))).await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.answers.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// The response to request `id`. Any answer of the host ends that request, whichever id the answer names.
fn response(id: RequestId, answer: Result<Value, String>) -> ServerJsonRpcMessage {
    let parsed = answer.and_then(|mut answer| {
        let outcome = ["error", "result"].into_iter().find(|key| !answer[key].is_null());
        let outcome = outcome.ok_or("the host's answer is not a JSON-RPC response")?;
        let mut message = json!({"jsonrpc": "2.0", "id": id});
        message[outcome] = answer[outcome].take();
        serde_json::from_value(message).map_err(|error| format!("the host's answer cannot be read: {error}"))
    });
    parsed.unwrap_or_else(|error| ServerJsonRpcMessage::error(ErrorData::internal_error(error, None), Some(id)))
}
