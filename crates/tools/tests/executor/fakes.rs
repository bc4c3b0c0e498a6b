//! A tool, a policy, hooks and an approver that do what a call's arguments say.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_core::{
    hook::{HookOutcome, HookPoint},
    permission::{Approval, PermissionUpdate},
    tool::{CallEffects, Concurrency, ToolBatch},
    *,
};
use agent_tools::{Executor, ExecutorBuilder};
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Lets every task get as far as it can. Tests run on the paused clock, which moves only when all is idle.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_secs(100)).await;
}

pub(crate) struct Puppet(ToolSpec, Log);

pub(crate) fn puppet(name: &str, log: &Log) -> Arc<dyn Tool> {
    Arc::new(Puppet(ToolSpec::new(name, "", json!({"type": "object"})), log.clone()))
}

struct LogsDrop(Log, String);

impl Drop for LogsDrop {
    fn drop(&mut self) {
        self.0.push(format!("end {}", self.1));
    }
}

#[async_trait]
impl Tool for Puppet {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn inspect(&self, input: &Value, context: &ToolContext) -> Result<CallEffects, PartError> {
        let concurrency = match input["kind"].as_str() {
            Some("read") => Concurrency::ReadOnly,
            Some("shared") => Concurrency::Shared,
            Some("write") => Concurrency::Exclusive,
            Some("explosive") => panic!("bad inspection"),
            _ => return Err("`kind` is missing".into()),
        };
        Ok(CallEffects::new(Access::Read(context.cwd().to_path_buf()), concurrency))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let input = &call.input;
        let label = input["label"].as_str().unwrap_or_default();
        self.1.push(format!("start {label}"));
        let _end = LogsDrop(self.1.clone(), label.to_owned());
        for _ in 0..input["notices"].as_u64().unwrap_or(0) {
            context.scope.events.notice("progress").await;
        }
        tokio::time::sleep(Duration::from_millis(input["ms"].as_u64().unwrap_or(10))).await;
        match input["then"].as_str() {
            Some("panic") => panic!("it broke"),
            Some("fail") => return ToolOutput::error("failed"),
            Some("hang") => std::future::pending().await,
            Some("await cancel") => {
                context.scope.cancel.cancelled().await;
                return ToolOutput::error("output so far");
            }
            _ => {}
        }
        let mut output = ToolOutput::text(format!("{label} in {}", context.cwd().display()));
        output.changes.extend(input["cd"].as_str().map(|folder| StateChange::Cwd(folder.into())));
        output
    }
}

#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) mode: PermissionMode,
    pub(crate) updates: Mutex<Vec<PermissionUpdate>>,
}

impl PermissionPolicy for Policy {
    fn judge(&self, call: &ToolUse, access: &Access, _: &Path) -> Decision {
        let mut question = Question::new("No rule allows it.");
        question.allow_rules.push(format!("{}(x)", call.name));
        question.binding = call.input["policy"] == "binding";
        match call.input["policy"].as_str() {
            _ if *access == Access::Read("/secret".into()) => Decision::Deny(Question::new("It is secret.")),
            Some("deny") => Decision::Deny(Question::new("A deny rule matches.")),
            Some(_) => Decision::Ask(question),
            None => Decision::Allow,
        }
    }

    fn hides(&self, tool: &str) -> bool {
        tool == "Hidden"
    }

    fn mode(&self) -> PermissionMode {
        self.mode
    }

    fn update(&self, update: &PermissionUpdate) -> Result<(), PartError> {
        self.updates.lock().unwrap().push(update.clone());
        Ok(())
    }
}

pub(crate) struct Hook(HookPoint, HookOutcome, Log);

pub(crate) fn hook(point: HookPoint, log: &Log, say: impl FnOnce(&mut HookOutcome)) -> Arc<Hook> {
    let mut said = HookOutcome::default();
    say(&mut said);
    Arc::new(Hook(point, said, log.clone()))
}

#[async_trait]
impl Hooks for Hook {
    fn watches(&self, point: HookPoint, _: &str) -> bool {
        point == self.0
    }

    async fn run(&self, _: HookEvent<'_>, _: &Scope) -> HookOutcome {
        self.2.push("hook");
        self.1.clone()
    }
}

/// Gives this answer, or never answers.
pub(crate) struct Answers(pub(crate) Option<Approval>);

#[async_trait]
impl Approver for Answers {
    async fn approve(&self, _: &ToolUse, _: &Question, _: &Scope) -> Approval {
        match &self.0 {
            Some(answer) => answer.clone(),
            None => std::future::pending().await,
        }
    }
}

pub(crate) fn builder(log: &Log) -> ExecutorBuilder {
    Executor::builder(Arc::new(Policy::default())).tool(puppet("T", log))
}

/// A call whose id is its label.
pub(crate) fn call(label: &str, kind: &str, mut input: Value) -> ToolUse {
    input["label"] = label.into();
    input["kind"] = kind.into();
    ToolUse::new(label, "T", input)
}

pub(crate) fn context() -> ToolContext {
    ToolContext::new(Scope::new("/root"), Arc::default())
}

pub(crate) async fn drain(mut batch: Box<dyn ToolBatch>) -> Vec<CallOutcome> {
    let mut outcomes = Vec::new();
    while let Some(outcome) = batch.next().await {
        outcomes.push(outcome);
    }
    outcomes
}
