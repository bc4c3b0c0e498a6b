use std::sync::OnceLock;

use agent_core::{
    Access, PartError, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency, TurnEffect, names},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::typed::{TypedTool, impl_tool};

const DESCRIPTION: &str = "Ends the run as failed. A last resort: use it only when you have tried every way open to \
    you and the task still cannot be done. Never present unfinished work as done instead.";

/// Lets a model say that it cannot do the task. The turn then fails, with the reason as its last text.
#[derive(Debug, Default)]
pub struct GiveUp {
    spec: OnceLock<ToolSpec>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    /// What blocks you, what is done and what is left
    reason: String,
}

impl GiveUp {
    /// The tool's name.
    pub const NAME: &str = names::GIVE_UP;

    /// Creates the tool.
    pub fn new() -> Self {
        Self::default()
    }
}

impl_tool!(GiveUp);

#[async_trait]
impl TypedTool for GiveUp {
    type Input = Input;

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new(names::GIVE_UP, DESCRIPTION, schema)
    }

    fn validate(&self, input: &Input, _: &ToolContext) -> Result<(), PartError> {
        if input.reason.trim().is_empty() { Err("The reason is empty. Say what blocks you.".into()) } else { Ok(()) }
    }

    fn effects(&self, _: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn call(&self, input: Input, _: &ToolUse, _: &ToolContext) -> Result<ToolOutput, PartError> {
        let mut output = ToolOutput::text("The run ends as failed.");
        output.effect = Some(TurnEffect::GiveUp(input.reason));
        Ok(output)
    }
}
