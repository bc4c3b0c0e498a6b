use serde_json::{Value, json};

use super::names::CALL_DEFERRED_TOOL;
use crate::ToolUse;

impl ToolUse {
    /// The call that a `CallDeferredTool` call stands for, under the same id. Any other call stays as it is, and so does
    /// one whose arguments are not a `name` and an object of `arguments`.
    #[must_use]
    pub fn unwrapped(mut self) -> Self {
        if self.name == CALL_DEFERRED_TOOL
            && let Some((name, arguments)) = target(&self.input)
        {
            (self.name, self.input) = (name, arguments);
        }
        self
    }
}

fn target(input: &Value) -> Option<(String, Value)> {
    // An argument that lies beside `arguments` would be lost.
    if input.as_object()?.keys().any(|key| key != "name" && key != "arguments") {
        return None;
    }
    let arguments = match &input["arguments"] {
        Value::Null => json!({}),
        // Models that learnt OpenAI's format write arguments as JSON text.
        Value::String(text) => serde_json::from_str(text).ok()?,
        arguments => arguments.clone(),
    };
    let name = input["name"].as_str().filter(|name| *name != CALL_DEFERRED_TOOL)?;
    arguments.is_object().then(|| (name.to_owned(), arguments))
}
