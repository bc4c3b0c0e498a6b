use std::sync::OnceLock;

use agent_core::{
    Access, PartError, StateChange, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency, names},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Tasks;
use crate::typed::{TypedTool, impl_tool};

const NO_ID: &str = "Give the task_id of the task to stop.";

/// Stops a background command or subagent that the same conversation started.
#[derive(Debug)]
pub struct TaskStop {
    spec: OnceLock<ToolSpec>,
    tasks: Tasks,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    task_id: Option<String>,
    #[schemars(skip)]
    shell_id: Option<String>,
}

impl TaskStop {
    /// Creates the tool for the tasks in this registry.
    pub fn new(tasks: Tasks) -> Self {
        Self { spec: OnceLock::new(), tasks }
    }
}

impl_tool!(TaskStop);

#[async_trait]
impl TypedTool for TaskStop {
    type Input = Input;

    const UNLISTED_ARGUMENTS: &[&str] = &["shell_id"];

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(names::TASK_STOP, "Stops a background command or subagent.", schema)
    }

    fn effects(&self, input: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        input.task_id.or(input.shell_id).ok_or(NO_ID)?;
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn call(&self, input: Input, _: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError> {
        let id = input.task_id.or(input.shell_id).ok_or(NO_ID)?;
        self.tasks.stop_own(&id, &context.scope).await.map_err(|running| match &running[..] {
            [] => format!("Task {id} is not running, nor is any."),
            running => format!("Task {id} is not running. These are: {}.", running.join(", ")),
        })?;
        let mut output = ToolOutput::text(format!("Stopped task {id}."));
        output.changes.push(StateChange::TaskEnded(id));
        Ok(output)
    }
}
