//! Implements the approver, hook, MCP and elicitation traits as requests to the host.

use std::path::Path;

use agent_core::{
    Approver, Behavior, PartError, Question, Scope, ToolUse, async_trait,
    permission::{Approval, unescape_rule_content},
};
use agent_runtime::{Elicitation, ElicitationAnswer, ElicitationMode, Elicitor, HookCallback, McpHost};
use serde_json::Value;

use super::{
    connection::{Connection, PendingRequest},
    truncate::{truncate_entry, truncate_json},
};
use crate::{
    line::{MAX_LINE, to_line},
    protocol::control::{AgentLine, AgentRequest, PermissionRule, PermissionSuggestion},
};

/// A permission request's id is this prefix and the tool call's id, so that a resumed session asks under the same id.
pub(super) const PERMISSION_ID_PREFIX: &str = "permission-";

impl Connection {
    pub(super) async fn request_permission(
        &self,
        call: &ToolUse,
        question: &Question,
        subagent: Option<&str>,
    ) -> PendingRequest {
        let request = AgentRequest::CanUseTool {
            tool_name: call.name.clone(),
            input: call.input.clone(),
            tool_use_id: call.id.clone(),
            decision_reason: question.reason.clone(),
            permission_suggestions: suggestion(&question.allow_rules).into_iter().collect(),
            blocked_path: question.blocked_path.as_ref().map(|path| path.display().to_string()),
            agent_id: subagent.map(str::to_owned),
        };
        let prefix = subagent.map(|id| format!("{id}-")).unwrap_or_default();
        self.send_request(format!("{prefix}{PERMISSION_ID_PREFIX}{}", call.id), request).await
    }

    /// Sends the host the lines that were written to a session's file, one message for each.
    pub(super) fn mirror(&self, file: &Path, lines: &str) {
        for mut entry in lines.lines().flat_map(serde_json::from_str::<Value>) {
            truncate_entry(&mut entry, MAX_LINE - file.as_os_str().len());
            let file_path = file.display().to_string();
            self.send_blocking(&AgentLine::TranscriptMirror { file_path, entries: vec![entry] });
        }
    }
}

fn suggestion(allow_rules: &[String]) -> Option<PermissionSuggestion> {
    let split = |rule: &String| match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, text)) => {
            PermissionRule { tool_name: tool.into(), rule_content: Some(unescape_rule_content(text)) }
        }
        None => PermissionRule { tool_name: rule.clone(), rule_content: None },
    };
    let rules: Vec<_> = allow_rules.iter().map(split).collect();
    (!rules.is_empty()).then(|| PermissionSuggestion {
        behavior: Behavior::Allow,
        destination: "session".into(),
        rules,
    })
}

#[async_trait]
impl Approver for Connection {
    async fn approve(&self, call: &ToolUse, question: &Question, scope: &Scope) -> Approval {
        let subagent = scope.subagent.as_ref().map(|subagent| subagent.id.as_str());
        self.send_state("requires_action").await;
        let pending = match self.take_resumed(call) {
            Some(pending) => pending,
            None => self.request_permission(call, question, subagent).await,
        };
        let answer = pending.answer().await;
        self.send_state("running").await;
        let read = |answer| Approval::from_json(&answer).map_err(|error| format!("its answer cannot be read: {error}"));
        answer.and_then(read).unwrap_or_else(Approval::deny)
    }
}

/// A hook that runs in the host.
pub(super) struct HostHook {
    pub connection: Connection,
    pub id: String,
}

#[async_trait]
impl HookCallback for HostHook {
    async fn call(&self, mut input: Value) -> Result<Value, PartError> {
        // A hook may guard the tool call and must see its whole input, so only the output is cut.
        for key in ["tool_response", "error"] {
            if let Some(mut outcome) = input.get_mut(key).map(Value::take) {
                truncate_json(&mut outcome, MAX_LINE.saturating_sub(to_line(&input).len()));
                input[key] = outcome;
            }
        }
        let tool_use_id = input["tool_use_id"].as_str().map(str::to_owned);
        let request = AgentRequest::HookCallback { callback_id: self.id.clone(), tool_use_id, input };
        Ok(self.connection.request(request).await?)
    }
}

#[async_trait]
impl McpHost for Connection {
    async fn message(&self, server: &str, message: Value) -> Result<Value, PartError> {
        let answer = self.request(AgentRequest::McpMessage { server_name: server.into(), message }).await?;
        Ok(answer["mcp_response"].clone())
    }
}

#[async_trait]
impl Elicitor for Connection {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        let Elicitation { server, message, mode, url, requested_schema, .. } = question;
        let mode = if mode == ElicitationMode::Url { "url" } else { "form" }.into();
        let request = AgentRequest::Elicitation { mcp_server_name: server, message, mode, url, requested_schema };
        let answer = self.request(request).await.unwrap_or_default();
        match answer["action"].as_str() {
            Some("accept") => ElicitationAnswer::Accept(answer.get("content").cloned()),
            Some("cancel") => ElicitationAnswer::Cancel,
            _ => ElicitationAnswer::Decline,
        }
    }
}
