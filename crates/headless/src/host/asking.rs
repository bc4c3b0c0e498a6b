//! The engine's traits, each as a request to the host.

use std::path::Path;

use agent_core::{Approver, PartError, Question, Scope, ToolUse, async_trait, permission::Approval};
use agent_runtime::{Elicitation, ElicitationAnswer, ElicitationMode, Elicitor, HookCallback, McpHost};
use serde_json::{Value, json};

use super::link::{Link, Pending};
use crate::{
    conversation::MEDIA_LEFT_OUT,
    line::{MAX_LINE, shrink, to_line},
};

/// Begins the id of a permission request of the main conversation. The call's id follows, so a resume asks under the same.
pub(super) const PERMISSION: &str = "permission-";

impl Link {
    pub(super) async fn put_permission(&self, call: &ToolUse, question: &Question, subagent: Option<&str>) -> Pending {
        let mut request = json!({
            "subtype": "can_use_tool",
            "tool_name": call.name,
            "input": call.input,
            "tool_use_id": call.id,
            "decision_reason": question.reason,
            "permission_suggestions": suggestions(&question.allow_rules),
        });
        if let Some(path) = &question.blocked_path {
            request["blocked_path"] = json!(path.to_string_lossy());
        }
        if let Some(id) = subagent {
            request["agent_id"] = json!(id);
        }
        let prefix = subagent.map(|id| format!("{id}-")).unwrap_or_default();
        self.put(format!("{prefix}{PERMISSION}{}", call.id), request).await
    }

    /// Passes on the lines of one write to a session's file, in as many messages as they need.
    pub(super) fn mirror(&self, file: &Path, lines: &str) {
        for mut entry in lines.lines().flat_map(serde_json::from_str::<Value>) {
            fit_entry(&mut entry, MAX_LINE - file.as_os_str().len());
            self.send_blocking(
                &json!({"type": "transcript_mirror", "filePath": file.to_string_lossy(), "entries": [entry]}),
            );
        }
    }
}

/// Gives up first what a resume can best do without. Media go whole, since the API would reject what a cut leaves.
fn fit_entry(entry: &mut Value, max_bytes: usize) {
    fn drop_media(content: &mut Value) {
        for block in content.as_array_mut().into_iter().flatten() {
            if matches!(block["type"].as_str(), Some("image" | "document")) {
                *block = json!({"type": "text", "text": MEDIA_LEFT_OUT});
            }
            block.get_mut("content").into_iter().for_each(drop_media);
        }
    }
    let fits = |entry: &Value| to_line(entry).len() <= max_bytes;
    if fits(entry) {
        return;
    }
    entry.as_object_mut().map(|fields| fields.shift_remove("toolUseResult"));
    if !fits(entry) {
        entry.pointer_mut("/message/content").into_iter().for_each(drop_media);
        shrink(entry, max_bytes);
    }
}

fn suggestions(allow_rules: &[String]) -> Value {
    let rule = |rule: &String| match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, content)) => {
            json!({"toolName": tool, "ruleContent": agent_core::permission::unescape_rule_content(content)})
        }
        None => json!({"toolName": rule}),
    };
    let rules: Vec<_> = allow_rules.iter().map(rule).collect();
    let update = json!({"type": "addRules", "behavior": "allow", "destination": "session", "rules": rules});
    if allow_rules.is_empty() { json!([]) } else { json!([update]) }
}

#[async_trait]
impl Approver for Link {
    async fn approve(&self, call: &ToolUse, question: &Question, scope: &Scope) -> Approval {
        let subagent = scope.subagent.as_ref().map(|subagent| subagent.id.as_str());
        self.announce("requires_action").await;
        let pending = match self.take_reopened(call) {
            Some(pending) => pending,
            None => self.put_permission(call, question, subagent).await,
        };
        let answer = pending.answer().await;
        self.announce("running").await;
        let read = |answer| Approval::from_json(&answer).map_err(|error| format!("its answer cannot be read: {error}"));
        answer.and_then(read).unwrap_or_else(Approval::deny)
    }
}

/// One of the host's hooks.
pub(super) struct Callback {
    pub link: Link,
    pub id: String,
}

#[async_trait]
impl HookCallback for Callback {
    async fn call(&self, mut input: Value) -> Result<Value, PartError> {
        // A guard must see a call's input whole, so only what the call gave is cut.
        for key in ["tool_response", "error"] {
            if let Some(mut outcome) = input.get_mut(key).map(Value::take) {
                shrink(&mut outcome, MAX_LINE.saturating_sub(to_line(&input).len()));
                input[key] = outcome;
            }
        }
        let call = input["tool_use_id"].clone();
        let request = json!({"subtype": "hook_callback", "callback_id": self.id, "tool_use_id": call, "input": input});
        Ok(self.link.ask(request).await?)
    }
}

#[async_trait]
impl McpHost for Link {
    async fn message(&self, server: &str, message: Value) -> Result<Value, PartError> {
        let answer = self.ask(json!({"subtype": "mcp_message", "server_name": server, "message": message})).await?;
        Ok(answer["mcp_response"].clone())
    }
}

#[async_trait]
impl Elicitor for Link {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        let mut request = json!({
            "subtype": "elicitation",
            "mcp_server_name": question.server,
            "message": question.message,
            "mode": if question.mode == ElicitationMode::Url { "url" } else { "form" },
        });
        for (key, value) in [("url", question.url.map(Value::from)), ("requested_schema", question.requested_schema)] {
            value.into_iter().for_each(|value| request[key] = value);
        }
        let answer = self.ask(request).await.unwrap_or_default();
        match answer["action"].as_str() {
            Some("accept") => ElicitationAnswer::Accept(answer.get("content").cloned()),
            Some("cancel") => ElicitationAnswer::Cancel,
            _ => ElicitationAnswer::Decline,
        }
    }
}
