//! A folder, a scope and a way to fire events.

use agent_core::{
    Access, EventKind, HookEvent, HookedStop, Hooks, Scope, ToolUse,
    event::EventSender,
    hook::{HookOutcome, HookedCall},
};
use agent_hooks::{HookConfig, HookRunner};
use agent_process::Launcher;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const STOP: HookEvent<'static> = HookEvent::Stop(HookedStop::new("Done.", true));

pub(crate) struct Setup {
    folder: TempDir,
    pub(crate) scope: Scope,
    pub(crate) call: ToolUse,
}

pub(crate) fn runner(hooks: &Value) -> HookRunner {
    HookRunner::new(HookConfig::parse(hooks).unwrap(), Launcher::new([("PATH", "/usr/bin:/bin")]))
}

/// A runner of these hooks at one event.
pub(crate) fn on(event: &str, hooks: impl IntoIterator<Item = Value>) -> HookRunner {
    runner(&json!({event: [{"hooks": hooks.into_iter().collect::<Value>()}]}))
}

pub(crate) fn shell(command: &str) -> Value {
    json!({"type": "command", "command": command})
}

pub(crate) fn printing(answer: Value) -> Value {
    json!({"command": "printf", "args": ["%s", answer.to_string()]})
}

pub(crate) fn specific(output: Value) -> Value {
    printing(json!({"hookSpecificOutput": output}))
}

pub(crate) fn notices(events: &[EventKind]) -> Vec<&str> {
    events.iter().filter_map(|event| if let EventKind::Notice(text) = event { Some(&**text) } else { None }).collect()
}

impl Setup {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scope = Scope::new(folder.path());
        Self { folder, scope, call: ToolUse::new("c1", "Bash", json!({"command": "'; touch m; $(touch m)"})) }
    }

    pub(crate) fn call(&self) -> HookedCall<'_> {
        HookedCall::new(&self.call, &Access::Unknown, "/a/folder/that/is/gone".as_ref())
    }

    pub(crate) fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.folder.path().join(file)).ok()
    }

    pub(crate) async fn before_call(&self, hooks: impl IntoIterator<Item = Value>) -> HookOutcome {
        on("PreToolUse", hooks).run(HookEvent::PreToolUse(self.call()), &self.scope).await
    }

    pub(crate) async fn heard(&self, hooks: &HookRunner, event: HookEvent<'_>) -> (HookOutcome, Vec<EventKind>) {
        let (mut scope, mut receiver);
        scope = self.scope.clone();
        (scope.events, receiver) = EventSender::channel();
        let listen = async {
            let mut events = Vec::new();
            while let Some(event) = receiver.recv().await {
                events.push(event.kind);
            }
            events
        };
        tokio::join!(async move { hooks.run(event, &scope).await }, listen)
    }
}
