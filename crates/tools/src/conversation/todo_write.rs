use agent_core::{
    Access, PartError, StateChange, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse,
    journal::{Todo, TodoStatus},
    tool::{CallEffects, Concurrency},
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input;

// The list is never compacted away, so it has to stay small.
const MAX_TASKS: usize = 100;
const MAX_CHARACTERS: usize = 500;

const DESCRIPTION: &str = "Replaces your task list, which is kept when old history is trimmed. Use it for long work of \
    many steps, not for short jobs. Send the whole list each time, in the same reply as your next real call.";

/// Keeps the model's task list in the work state, where compaction and a resume find it.
#[derive(Debug)]
pub struct TodoWrite {
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Input {
    todos: Vec<Todo>,
}

impl TodoWrite {
    /// A tool for any number of conversations, each with its own list.
    pub fn new() -> Self {
        let task = json!({
            "type": "object",
            "properties": {
                "content": {"type": "string"},
                "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
            },
            "required": ["content", "status"],
        });
        let schema =
            json!({"type": "object", "properties": {"todos": {"type": "array", "items": task}}, "required": ["todos"]});
        Self { spec: ToolSpec::new("TodoWrite", DESCRIPTION, schema) }
    }
}

impl Default for TodoWrite {
    fn default() -> Self {
        Self::new()
    }
}

fn tasks(value: &Value) -> Result<Vec<Todo>, String> {
    let Input { todos } = input::parse(value)?;
    if todos.len() > MAX_TASKS {
        return Err(format!("The list may hold {MAX_TASKS} tasks at most. Merge some, or drop the completed ones."));
    }
    match todos.iter().position(|task| task.content.trim().is_empty() || task.content.chars().count() > MAX_CHARACTERS)
    {
        Some(index) => Err(format!("Task {} must have between 1 and {MAX_CHARACTERS} characters.", index + 1)),
        None => Ok(todos),
    }
}

#[async_trait]
impl Tool for TodoWrite {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["todos.activeForm", "todos.id", "todos.priority"])
    }

    fn inspect(&self, input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        tasks(input)?;
        Ok(CallEffects::new(Access::Conversation, Concurrency::Shared))
    }

    async fn run(&self, call: &ToolUse, _context: &ToolContext) -> ToolOutput {
        let tasks = match tasks(&call.input) {
            Ok(tasks) => tasks,
            Err(problem) => return ToolOutput::error(problem),
        };
        let done = tasks.iter().filter(|task| task.status == TodoStatus::Completed).count();
        let mut output = ToolOutput::text(format!("Saved: {done} of {} completed.", tasks.len()));
        output.details = json!({"newTodos": call.input["todos"]});
        output.changes.push(StateChange::Todos(tasks));
        output
    }
}
