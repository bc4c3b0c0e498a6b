use std::sync::Arc;

use agent_core::{Approver, Question, Scope, ToolUse, async_trait, permission::Approval};
use serde_json::json;

use crate::{McpError, server::Server, structured, tool};

/// An MCP tool that decides about calls.
pub(crate) struct PermissionTool {
    pub server: Arc<Server>,
    pub full_name: String,
}

impl PermissionTool {
    async fn ask(&self, call: &ToolUse, scope: &Scope) -> Result<Approval, String> {
        self.server.ready().await.map_err(|error| error.to_string())?;
        let inventory = self.server.inventory();
        let listed = inventory.tools.iter().find(|listed| listed.spec.name == self.full_name);
        let listed = listed.ok_or_else(|| McpError::UnknownTool(self.full_name.clone()).to_string())?;
        let arguments = json!({"tool_name": call.name, "input": call.input, "tool_use_id": call.id});
        let result = self
            .server
            .request("tools/call", json!({"name": listed.name, "arguments": arguments}), scope.trace.as_ref())
            .await?;
        let mut output = tool::output(&result);
        if output.to_text().is_empty() {
            output.content.extend(structured::block(&result));
        }
        if output.is_error {
            return Err(output.to_text());
        }
        let answer = serde_json::from_str(&output.to_text()).and_then(|answer| Approval::from_json(&answer));
        answer.map_err(|error| format!("its answer cannot be read: {error}"))
    }
}

#[async_trait]
impl Approver for PermissionTool {
    async fn approve(&self, call: &ToolUse, _: &Question, scope: &Scope) -> Approval {
        self.ask(call, scope).await.unwrap_or_else(|cause| {
            Approval::deny(format!("The permission tool {} did not decide: {cause}", self.full_name))
        })
    }
}
