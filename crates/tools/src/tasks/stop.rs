use agent_core::{
    Access, PartError, StateChange, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse,
    tool::{CallEffects, Concurrency},
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Tasks;
use crate::input;

/// Stops a background command or subagent that the same conversation started.
#[derive(Debug)]
pub struct TaskStop {
    spec: ToolSpec,
    tasks: Tasks,
}

#[derive(Deserialize)]
struct Input {
    task_id: Option<String>,
    shell_id: Option<String>,
}

impl TaskStop {
    /// Stops tasks of this registry.
    pub fn new(tasks: Tasks) -> Self {
        let schema = json!({ "type": "object", "properties": { "task_id": { "type": "string" } } });
        Self { spec: ToolSpec::new("TaskStop", "Stops a background command or subagent.", schema), tasks }
    }
}

fn task_id(value: &Value) -> Result<String, String> {
    let input: Input = input::parse(value)?;
    input.task_id.or(input.shell_id).ok_or_else(|| "Give the task_id of the task to stop.".to_owned())
}

#[async_trait]
impl Tool for TaskStop {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["shell_id"])
    }

    fn inspect(&self, input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        task_id(input)?;
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let id = match task_id(&call.input) {
            Ok(id) => id,
            Err(error) => return ToolOutput::error(error),
        };
        match self.tasks.stop_own(&id, &context.scope).await {
            Ok(()) => {
                let mut output = ToolOutput::text(format!("Stopped task {id}."));
                output.changes.push(StateChange::TaskEnded(id));
                output
            }
            Err(running) if running.is_empty() => ToolOutput::error(format!("Task {id} is not running, nor is any.")),
            Err(running) => ToolOutput::error(format!("Task {id} is not running. These are: {}.", running.join(", "))),
        }
    }
}
