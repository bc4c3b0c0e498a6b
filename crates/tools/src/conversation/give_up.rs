use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse,
    tool::{CallEffects, Concurrency, TurnEffect},
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input;

const DESCRIPTION: &str = "Ends the run as failed. A last resort: use it only when you have tried every way open to \
    you and the task still cannot be done. Never present unfinished work as done instead.";

/// Lets a model say that it cannot do the task. The turn then fails, with the reason as its last text.
#[derive(Debug)]
pub struct GiveUp {
    spec: ToolSpec,
}

#[derive(Deserialize)]
struct Input {
    reason: String,
}

impl GiveUp {
    /// The tool's name.
    pub const NAME: &str = "GiveUp";

    /// The tool.
    pub fn new() -> Self {
        let schema = json!({
            "type": "object",
            "properties": { "reason": { "type": "string", "description": "What blocks you, what is done and what is left" } },
            "required": ["reason"]
        });
        Self { spec: ToolSpec::new(Self::NAME, DESCRIPTION, schema) }
    }
}

impl Default for GiveUp {
    fn default() -> Self {
        Self::new()
    }
}

fn reason(input: &Value) -> Result<String, String> {
    let Input { reason } = input::parse(input)?;
    if reason.trim().is_empty() { Err("The reason is empty. Say what blocks you.".to_owned()) } else { Ok(reason) }
}

#[async_trait]
impl Tool for GiveUp {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&[])
    }

    fn inspect(&self, input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        reason(input)?;
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn run(&self, call: &ToolUse, _context: &ToolContext) -> ToolOutput {
        reason(&call.input).map_or_else(ToolOutput::error, |reason| {
            let mut output = ToolOutput::text("The run ends as failed.");
            output.verdict = Some(TurnEffect::GiveUp(reason));
            output
        })
    }
}
