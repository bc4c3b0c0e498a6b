use std::sync::Arc;

use agent_core::{
    Access, Block, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency},
};
use serde_json::{Value, json};

use crate::{content, inventory::ListedTool, server::Server};

pub(crate) struct McpTool {
    pub server: Arc<Server>,
    pub listed: ListedTool,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.listed.spec
    }

    /// `readOnlyHint` only lets calls run concurrently. It is not trusted to grant permission or to allow an early start.
    fn inspect(&self, _: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        let concurrency = if self.listed.read_only { Concurrency::Shared } else { Concurrency::Exclusive };
        Ok(CallEffects::new(Access::Unknown, concurrency))
    }

    async fn run(&self, call: &ToolUse, _: &ToolContext) -> ToolOutput {
        let params = json!({"name": self.listed.name, "arguments": call.input});
        let output = self.server.request("tools/call", params).await.map_or_else(ToolOutput::error, output);
        content::limit_output(output, call, &self.server.context).await
    }
}

pub(crate) fn output(result: Value) -> ToolOutput {
    let (listed, structured) = (result["content"].as_array(), result.get("structuredContent"));
    if listed.is_none() && structured.is_none() {
        return ToolOutput::error(format!("The MCP server's answer is not a tool's result: {result}"));
    }
    let mut output = ToolOutput::blocks(listed.into_iter().flatten().map(content::block).collect());
    if output.to_text().is_empty() {
        output.content.extend(structured.map(|data| Block::text(data.to_string())));
    }
    output.is_error = result["isError"] == true;
    output
}
