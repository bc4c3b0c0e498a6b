//! The tools that keep the conversation's state or reach the web, the latter against servers on loopback.

mod conversation;
mod fetch;
mod search;

use std::sync::Arc;

use agent_core::{Scope, Tool, ToolContext, ToolOutput, ToolUse};
use serde_json::Value;

fn context() -> ToolContext {
    ToolContext::new(Scope::new("/"), Arc::default())
}

async fn run(tool: &dyn Tool, input: Value) -> ToolOutput {
    tool.run(&ToolUse::new("call_1", &tool.spec().name, input), &context()).await
}

#[track_caller]
fn assert_fails(output: ToolOutput, cause: &str) {
    assert!(output.is_error && output.to_text().contains(cause), "expected {cause:?}: {:.500}", output.to_text());
}
