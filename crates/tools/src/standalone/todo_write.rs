use std::sync::OnceLock;

use agent_core::{
    Access, PartError, StateChange, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    journal::{Todo, TodoStatus},
    tool::{CallEffects, Concurrency, names},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::typed::{TypedTool, impl_tool};

// The list is never compacted away, so it has to stay small.
const MAX_TASKS: usize = 100;
const MAX_CHARACTERS: usize = 500;

const DESCRIPTION: &str = "Replaces your task list, which is kept when old history is trimmed. Use it for long work of \
    many steps, not for short jobs. Send the whole list each time, in the same reply as your next real call.";

/// Keeps the model's task list in the work state, where compaction and a resume find it.
#[derive(Debug, Default)]
pub struct TodoWrite {
    spec: OnceLock<ToolSpec>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    todos: Vec<TodoInput>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct TodoInput {
    content: String,
    #[schemars(with = "String", extend("enum" = ["pending", "in_progress", "completed"]))]
    status: TodoStatus,
}

impl TodoWrite {
    /// Creates the tool. It can serve any number of conversations, each with its own list.
    pub fn new() -> Self {
        Self::default()
    }
}

impl_tool!(TodoWrite);

#[async_trait]
impl TypedTool for TodoWrite {
    type Input = Input;

    const UNLISTED_ARGUMENTS: &[&str] = &["todos.activeForm", "todos.id", "todos.priority"];

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(names::TODO_WRITE, DESCRIPTION, schema)
    }

    fn validate(&self, input: &Input, _: &ToolContext) -> Result<(), PartError> {
        if input.todos.len() > MAX_TASKS {
            Err(format!("The list may hold {MAX_TASKS} tasks at most. Merge some, or drop the completed ones."))?;
        }
        let is_bad = |todo: &TodoInput| todo.content.trim().is_empty() || todo.content.chars().count() > MAX_CHARACTERS;
        if let Some(index) = input.todos.iter().position(is_bad) {
            Err(format!("Task {} must have between 1 and {MAX_CHARACTERS} characters.", index + 1))?;
        }
        Ok(())
    }

    fn effects(&self, _: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::Shared))
    }

    async fn call(&self, input: Input, call: &ToolUse, _: &ToolContext) -> Result<ToolOutput, PartError> {
        let todos: Vec<_> = input.todos.into_iter().map(|todo| Todo::new(todo.content, todo.status)).collect();
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let mut output = ToolOutput::text(format!("Saved: {done} of {} completed.", todos.len()));
        output.details = json!({"newTodos": call.input["todos"]});
        output.changes.push(StateChange::Todos(todos));
        Ok(output)
    }
}
