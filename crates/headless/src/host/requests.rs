//! Answers the host's control requests.

use std::sync::OnceLock;

use agent_core::{CommandInfo, PermissionMode, ThinkingChoice};
use agent_runtime::{Agent, Controls};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    asking::PERMISSION,
    initialize,
    link::{Answer, Link},
    measuring::Measuring,
    prompts::Prompts,
    status,
};

/// How many requests that take time may be under way.
const MAX_SLOW_REQUESTS: usize = 64;

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum Request {
    Initialize,
    Interrupt {
        cancel_queued: Option<bool>,
    },
    SetPermissionMode {
        mode: PermissionMode,
    },
    SetModel {
        model: Option<String>,
    },
    SetMaxThinkingTokens {
        max_thinking_tokens: Option<u64>,
    },
    GetContextUsage,
    McpStatus,
    McpReconnect {
        #[serde(rename = "serverName")]
        server: String,
    },
    McpToggle {
        #[serde(rename = "serverName")]
        server: String,
        enabled: bool,
    },
    McpMessage {
        server_name: String,
        message: Value,
    },
    StopTask {
        task_id: String,
    },
    #[serde(other)]
    Unknown,
}

/// What the reader of the host's lines and the conversation share.
pub(super) struct Desk {
    pub link: Link,
    pub controls: Controls,
    pub prompts: Prompts,
    pub measuring: Measuring,
    commands: Vec<CommandInfo>,
    /// The `initialize` that is in force.
    initialized: OnceLock<Value>,
}

impl Desk {
    pub(super) async fn new(link: Link, agent: &Agent, initialized: Option<Value>) -> Self {
        let initialized = initialized.map(OnceLock::from).unwrap_or_default();
        let (prompts, commands) = (Prompts::new(agent), agent.commands().await);
        Self { link, controls: agent.controls(), prompts, measuring: Measuring::default(), commands, initialized }
    }

    /// Ends the running turn as the session ends. An open permission prompt stays so, for a resume.
    pub(super) fn stop_turn(&self) {
        if self.link.awaits(PERMISSION) { self.controls.suspend() } else { self.controls.interrupt() }
    }

    /// What takes time is answered from `slow`, since it may need the host's answers to requests of ours.
    pub(super) async fn answer(&self, message: Value, slow: &mut JoinSet<()>) {
        let (id, raw) = (&message["request_id"], &message["request"]);
        let (controls, done) = (self.controls.clone(), |()| json!({}));
        let answer = match Request::deserialize(raw) {
            Err(error) => Err(format!("The request cannot be read: {error}")),
            Ok(Request::Unknown) => Err(format!("The request {:.200} is not supported.", raw["subtype"].to_string())),
            Ok(Request::Initialize) => self.initialize(raw),
            Ok(Request::Interrupt { cancel_queued }) => Ok(self.interrupt(cancel_queued == Some(true))),
            Ok(Request::SetPermissionMode { mode }) => self.set_mode(mode).await,
            Ok(Request::SetMaxThinkingTokens { max_thinking_tokens: tokens }) => {
                controls.set_thinking(tokens.map(ThinkingChoice::from_budget).unwrap_or_default());
                Ok(json!({}))
            }
            Ok(Request::GetContextUsage) => {
                let measured = self.measuring.ask();
                let work = async move {
                    measured.await;
                    Ok(status::context_usage(&controls))
                };
                return self.later(id, slow, work).await;
            }
            Ok(Request::McpStatus) => Ok(status::mcp(&controls)),
            Ok(Request::SetModel { model }) => set_model(&controls, model).await,
            Ok(Request::McpMessage { server_name, message }) => {
                controls.mcp().deliver(&server_name, message).await.map(done).map_err(|error| error.to_string())
            }
            Ok(Request::McpReconnect { server }) => {
                let work = async move { controls.mcp().reconnect(&server).await.map(done).map_err(|e| e.to_string()) };
                return self.later(id, slow, work).await;
            }
            Ok(Request::McpToggle { server, enabled }) => {
                let work = async move {
                    controls.mcp().set_enabled(&server, enabled).await.map(done).map_err(|e| e.to_string())
                };
                return self.later(id, slow, work).await;
            }
            Ok(Request::StopTask { task_id }) => {
                let missing = format!("No task {task_id:.200} is running.");
                let work = async move { controls.stop_task(&task_id).await.then(|| json!({})).ok_or(missing) };
                return self.later(id, slow, work).await;
            }
        };
        self.link.respond(id, answer).await;
    }

    async fn later(&self, id: &Value, slow: &mut JoinSet<()>, work: impl Future<Output = Answer> + Send + 'static) {
        while slow.try_join_next().is_some() {}
        if slow.len() >= MAX_SLOW_REQUESTS {
            return self.link.respond(id, Err(format!("{MAX_SLOW_REQUESTS} requests are still under way."))).await;
        }
        let (link, id) = (self.link.clone(), id.clone());
        slow.spawn(async move { link.respond(&id, work.await).await });
    }

    fn initialize(&self, request: &Value) -> Answer {
        match self.initialized.get() {
            Some(first) if first == request => {}
            None if initialize::needs_no_setup(request) => {
                initialize::add_hooks(request, &self.controls, &self.link).map_err(|error| error.to_string())?;
                self.initialized.get_or_init(|| request.clone());
            }
            _ => return Err("The session is already set up. Send initialize first, and once.".to_owned()),
        }
        Ok(status::capabilities(&self.controls, &self.commands))
    }

    fn interrupt(&self, cancel_queued: bool) -> Value {
        self.controls.interrupt();
        let queued = self.prompts.names(self.controls.queued().iter().filter_map(|prompt| prompt.id));
        if !cancel_queued {
            return json!({"still_queued": queued});
        }
        std::iter::from_fn(|| self.controls.take_queued()).for_each(|prompt| self.prompts.forget(prompt.id));
        json!({"still_queued": [], "cancelled": queued})
    }

    async fn set_mode(&self, mode: PermissionMode) -> Answer {
        self.controls.set_permission_mode(mode).map_err(|error| error.to_string())?;
        self.link.send_system("status", json!({"status": null, "permissionMode": mode})).await;
        Ok(json!({"mode": mode}))
    }
}

/// Holds up the lines behind it, since a prompt among them is meant for the new model.
async fn set_model(controls: &Controls, model: Option<String>) -> Answer {
    let model = model.filter(|name| !matches!(name.as_str(), "" | "default"));
    if let Some(name) = &model {
        controls.check_model(name).await.map_err(|error| error.to_string())?;
    }
    controls.set_model(model.clone());
    Ok(json!({"model": model.as_deref().unwrap_or("default")}))
}
