use std::sync::Arc;

use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency},
};
use serde_json::{Value, json};

use crate::{
    content,
    inventory::{Inventory, ListedTool},
    server::Server,
    structured,
};

pub(crate) struct McpTool {
    pub server: Arc<Server>,
    pub inventory: Arc<Inventory>,
    /// The tool's place in the inventory.
    pub index: usize,
}

impl McpTool {
    fn listed(&self) -> &ListedTool {
        &self.inventory.tools[self.index]
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.listed().spec
    }

    fn is_deferrable(&self) -> bool {
        !self.listed().always_load && !self.server.always_loads()
    }

    fn instructions(&self) -> Option<&str> {
        self.inventory.instructions.as_deref()
    }

    /// `readOnlyHint` only lets calls run concurrently. It is not trusted to grant permission or to allow an early start.
    fn inspect(&self, _: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        let concurrency = if self.listed().read_only { Concurrency::Shared } else { Concurrency::Exclusive };
        Ok(CallEffects::new(Access::Unknown, concurrency))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let listed = self.listed();
        let params = json!({"name": listed.name, "arguments": listed.aliases.restore(&call.input)});
        let output = match self.server.request("tools/call", params, context.scope.trace.as_ref()).await {
            Ok(mut result) => {
                // Once it is JSON text, escapes would hide a secret that holds a quote or a line break.
                self.server.context.secrets.mask_json(&mut result);
                let mut output = output(&result);
                output.content.extend(structured::block(&result));
                output.content.extend(structured::mismatch(result, listed.output_schema.as_ref()).await);
                output
            }
            Err(cause) => ToolOutput::error(cause),
        };
        content::limit_output(output, call, &self.server.context).await
    }
}

/// A result's `content`, without its `structuredContent`.
pub(crate) fn output(result: &Value) -> ToolOutput {
    let listed = result["content"].as_array();
    if listed.is_none() && result.get("structuredContent").is_none() {
        return ToolOutput::error(format!("The MCP server's answer is not a tool's result: {result}"));
    }
    let mut output = ToolOutput::blocks(listed.into_iter().flatten().map(content::block).collect());
    output.is_error = result["isError"] == true;
    output
}
