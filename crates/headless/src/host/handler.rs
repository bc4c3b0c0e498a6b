//! Answers the host's control requests.

use std::sync::OnceLock;

use agent_core::{CommandInfo, PermissionMode, ThinkingChoice};
use agent_runtime::{Agent, Controls, McpChanges};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::task::JoinSet;

use super::{
    callbacks::PERMISSION_ID_PREFIX,
    connection::Connection,
    context_queries::ContextQueries,
    initialize,
    prompts::PromptQueue,
    rewind::{RewindQueue, RewindRequest},
    status,
};
use crate::protocol::{
    SystemEvent,
    control::{HostRequest, Initialize, ResponseBody},
};

type Response = Result<ResponseBody, String>;

/// How many slow requests may be in progress.
const MAX_SLOW_REQUESTS: usize = 64;

/// Answers control requests, and holds the state that the input reader and the conversation share.
pub(super) struct ControlHandler {
    pub connection: Connection,
    pub controls: Controls,
    pub prompts: PromptQueue,
    pub context_queries: ContextQueries,
    pub rewinds: RewindQueue,
    commands: Vec<CommandInfo>,
    /// The `initialize` request that was applied.
    initialized: OnceLock<Value>,
}

impl ControlHandler {
    pub(super) async fn new(connection: Connection, agent: &Agent, initialized: Option<Value>) -> Self {
        let initialized = initialized.map(OnceLock::from).unwrap_or_default();
        let (prompts, commands) = (PromptQueue::new(agent), agent.commands().await);
        Self {
            connection,
            controls: agent.controls(),
            prompts,
            context_queries: ContextQueries::default(),
            rewinds: RewindQueue::default(),
            commands,
            initialized,
        }
    }

    /// Ends the running turn as the session ends. An open permission prompt is left open, for a resume.
    pub(super) fn stop_turn(&self) {
        if self.connection.has_pending(PERMISSION_ID_PREFIX) {
            self.controls.suspend()
        } else {
            self.controls.interrupt()
        }
    }

    /// Answers a request. A slow one runs as a task in `slow`, since it may need further lines from the host.
    pub(super) async fn answer(&self, message: Value, slow: &mut JoinSet<()>) {
        let (id, raw) = (message["request_id"].clone(), &message["request"]);
        let (controls, done) = (self.controls.clone(), |()| ResponseBody::Other(Map::new()));
        let answer = match HostRequest::deserialize(raw) {
            Err(error) => Err(format!("The request cannot be read: {error}")),
            Ok(HostRequest::Unknown) => {
                Err(format!("The request {:.200} is not supported.", raw["subtype"].to_string()))
            }
            Ok(HostRequest::Initialize(setup)) => self.initialize(*setup, raw),
            Ok(HostRequest::Interrupt { cancel_queued }) => Ok(self.interrupt(cancel_queued == Some(true))),
            Ok(HostRequest::SetPermissionMode { mode }) => self.set_mode(mode).await,
            Ok(HostRequest::SetMaxThinkingTokens { max_thinking_tokens: tokens }) => {
                controls.set_thinking(tokens.map(ThinkingChoice::from_budget).unwrap_or_default());
                Ok(done(()))
            }
            Ok(HostRequest::GetContextUsage) => {
                let measured = self.context_queries.ask();
                let work = async move {
                    measured.await;
                    Ok(status::context_usage(&controls))
                };
                return self.spawn_answer(id, slow, work).await;
            }
            Ok(HostRequest::ApplyFlagSettings { settings }) => {
                controls.apply_settings(settings).await.map(done).map_err(|error| error.to_string())
            }
            Ok(HostRequest::RewindFiles { user_message_id: prompt, dry_run }) => {
                match self.rewinds.push(RewindRequest { id: id.clone(), prompt, dry_run: dry_run == Some(true) }) {
                    Ok(()) => return self.prompts.wake(),
                    Err(error) => Err(error),
                }
            }
            Ok(HostRequest::McpStatus) => Ok(status::mcp(&controls)),
            Ok(HostRequest::SetModel { model }) => set_model(&controls, model).await,
            Ok(HostRequest::McpMessage { server_name, message }) => {
                controls.mcp().deliver(&server_name, message).await.map(done).map_err(|error| error.to_string())
            }
            Ok(HostRequest::McpReconnect { server_name: server }) => {
                let work = async move { controls.mcp().reconnect(&server).await.map(done).map_err(|e| e.to_string()) };
                return self.spawn_answer(id, slow, work).await;
            }
            Ok(HostRequest::McpToggle { server_name: server, enabled }) => {
                let work = async move {
                    controls.mcp().set_enabled(&server, enabled).await.map(done).map_err(|e| e.to_string())
                };
                return self.spawn_answer(id, slow, work).await;
            }
            Ok(HostRequest::McpSetServers { servers }) => {
                let work = async move {
                    initialize::refuse_tool_policies(servers.iter())?;
                    let McpChanges { added, removed, errors, .. } = controls.set_mcp_servers(servers).await;
                    Ok(ResponseBody::McpSetServers { added, removed, errors })
                };
                return self.spawn_answer(id, slow, work).await;
            }
            Ok(HostRequest::StopTask { task_id }) => {
                let missing = format!("No task {task_id:.200} is running.");
                let work = async move { controls.stop_task(&task_id).await.then(|| done(())).ok_or(missing) };
                return self.spawn_answer(id, slow, work).await;
            }
        };
        self.connection.respond(id, answer).await;
    }

    async fn spawn_answer(
        &self,
        id: Value,
        slow: &mut JoinSet<()>,
        work: impl Future<Output = Response> + Send + 'static,
    ) {
        while slow.try_join_next().is_some() {}
        if slow.len() >= MAX_SLOW_REQUESTS {
            return self
                .connection
                .respond(id, Err(format!("{MAX_SLOW_REQUESTS} requests are still under way.")))
                .await;
        }
        let connection = self.connection.clone();
        slow.spawn(async move { connection.respond(id, work.await).await });
    }

    /// Once the agent is built, an `initialize` may only repeat the first, or be the first and add nothing but hooks.
    fn initialize(&self, mut setup: Initialize, request: &Value) -> Response {
        let hooks = setup.hooks.take().unwrap_or_default();
        match self.initialized.get() {
            Some(first) if first == request => {}
            None if setup == Initialize::default() => {
                initialize::add_hooks(hooks, &self.controls, &self.connection).map_err(|error| error.to_string())?;
                self.initialized.get_or_init(|| request.clone());
            }
            _ => return Err("The session is already set up. Send initialize first, and once.".to_owned()),
        }
        Ok(status::capabilities(&self.controls, &self.commands))
    }

    fn interrupt(&self, cancel_queued: bool) -> ResponseBody {
        self.controls.interrupt();
        let queued = self.prompts.uuids(self.controls.queued().iter().filter_map(|prompt| prompt.id));
        if !cancel_queued {
            return ResponseBody::Interrupt { still_queued: queued, cancelled: None };
        }
        std::iter::from_fn(|| self.controls.take_queued()).for_each(|prompt| self.prompts.forget(prompt.id));
        ResponseBody::Interrupt { still_queued: Vec::new(), cancelled: Some(queued) }
    }

    async fn set_mode(&self, mode: PermissionMode) -> Response {
        self.controls.set_permission_mode(mode).map_err(|error| error.to_string())?;
        let status = SystemEvent::Status { status: None, compact_result: None, permission_mode: Some(mode) };
        self.connection.send_system(status).await;
        Ok(ResponseBody::PermissionMode { mode })
    }
}

/// Is awaited before the next line is read, since that may be a prompt that is meant for the new model.
async fn set_model(controls: &Controls, model: Option<String>) -> Response {
    let model = model.filter(|name| !matches!(name.as_str(), "" | "default"));
    if let Some(name) = &model {
        controls.check_model(name).await.map_err(|error| error.to_string())?;
    }
    controls.set_model(model.clone());
    Ok(ResponseBody::Model { model: model.unwrap_or_else(|| "default".into()) })
}
