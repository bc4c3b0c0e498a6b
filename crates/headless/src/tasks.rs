//! The messages on background commands and subagents.

use std::collections::HashMap;

use agent_core::{
    Reply, Timestamp, ToolUse,
    event::{BackgroundTask, TaskReport, TaskStatus},
};
use serde_json::{Value, json};

use crate::{
    line::{millis, shortened},
    system::system,
};

const SUMMARY_TEXT: usize = 64 * 1024;

/// The tasks that run, by the call that started each.
#[derive(Debug, Default)]
pub(crate) struct Tasks(HashMap<String, Running>);

#[derive(Debug)]
struct Running {
    task: BackgroundTask,
    since: Timestamp,
    tokens: u64,
    tool_uses: u64,
}

impl Tasks {
    pub(crate) fn started(&mut self, task: &BackgroundTask, at: Timestamp) -> Value {
        self.0.insert(task.call_id.clone(), Running { task: task.clone(), since: at, tokens: 0, tool_uses: 0 });
        let mut message = about("task_started", task);
        message["description"] = json!(task.description);
        message["task_type"] = json!(if task.subagent.is_some() { "local_agent" } else { "local_bash" });
        if let Some(kind) = &task.subagent {
            message["subagent_type"] = json!(kind);
        }
        message
    }

    pub(crate) fn count_reply(&mut self, parent_call: &str, reply: &Reply) {
        if let Some(running) = self.0.get_mut(parent_call) {
            let tokens = reply.usage.tokens;
            running.tokens = running.tokens.saturating_add(tokens.prompt()).saturating_add(tokens.output);
        }
    }

    pub(crate) fn progress(&mut self, parent_call: &str, call: &ToolUse, at: Timestamp) -> Option<Value> {
        let running = self.0.get_mut(parent_call)?;
        running.tool_uses += 1;
        let elapsed = (at.as_millisecond() - running.since.as_millisecond()).max(0);
        let mut message = about("task_progress", &running.task);
        message["description"] = json!(running.task.description);
        message["usage"] =
            json!({"total_tokens": running.tokens, "tool_uses": running.tool_uses, "duration_ms": elapsed});
        message["last_tool_name"] = json!(call.name);
        Some(message)
    }

    pub(crate) fn finished(&mut self, task: &BackgroundTask, report: &TaskReport) -> Vec<Value> {
        let tool_uses = self.0.remove(&task.call_id).map_or(0, |running| running.tool_uses);
        let state = if report.status == TaskStatus::Stopped { json!("killed") } else { json!(report.status) };
        let updated = system("task_updated", json!({"task_id": task.id, "patch": {"status": state}}));
        let mut notification = about("task_notification", task);
        notification["status"] = json!(report.status);
        notification["output_file"] = json!(report.output_file.clone().unwrap_or_default().to_string_lossy());
        notification["summary"] = shortened(&report.summary, SUMMARY_TEXT).into();
        notification["usage"] = json!({
            "total_tokens": report.tokens.prompt().saturating_add(report.tokens.output),
            "tool_uses": tool_uses,
            "duration_ms": millis(report.duration),
        });
        vec![updated, notification]
    }
}

fn about(subtype: &str, task: &BackgroundTask) -> Value {
    system(subtype, json!({"task_id": task.id, "tool_use_id": task.call_id}))
}
