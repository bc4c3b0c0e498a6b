//! The messages on background commands and subagents.

use std::collections::HashMap;

use agent_core::{
    Reply, Timestamp, ToolUse,
    event::{BackgroundTask, TaskReport, TaskStatus},
};

use crate::{
    line::{cut, millis},
    protocol::{SystemEvent, TaskPatch, TaskUsage},
};

const SUMMARY_TEXT: usize = 64 * 1024;

/// The running tasks, by the id of the tool call that started each.
#[derive(Debug, Default)]
pub(crate) struct Tasks(HashMap<String, RunningTask>);

#[derive(Debug)]
struct RunningTask {
    task: BackgroundTask,
    since: Timestamp,
    tokens: u64,
    tool_uses: u64,
}

impl Tasks {
    pub(crate) fn started(&mut self, task: &BackgroundTask, at: Timestamp) -> SystemEvent {
        self.0.insert(task.call_id.clone(), RunningTask { task: task.clone(), since: at, tokens: 0, tool_uses: 0 });
        let BackgroundTask { id, call_id, description, subagent, .. } = task.clone();
        let task_type = if subagent.is_some() { "local_agent" } else { "local_bash" }.into();
        SystemEvent::TaskStarted { task_id: id, tool_use_id: call_id, description, task_type, subagent_type: subagent }
    }

    pub(crate) fn count_reply(&mut self, parent_call: &str, reply: &Reply) {
        if let Some(running) = self.0.get_mut(parent_call) {
            let tokens = reply.usage.tokens;
            running.tokens = running.tokens.saturating_add(tokens.prompt()).saturating_add(tokens.output);
        }
    }

    pub(crate) fn progress(&mut self, parent_call: &str, call: &ToolUse, at: Timestamp) -> Option<SystemEvent> {
        let running = self.0.get_mut(parent_call)?;
        running.tool_uses += 1;
        let duration_ms = (at.as_millisecond() - running.since.as_millisecond()).max(0).unsigned_abs();
        let usage = TaskUsage { total_tokens: running.tokens, tool_uses: running.tool_uses, duration_ms };
        let BackgroundTask { id: task_id, call_id: tool_use_id, description, .. } = running.task.clone();
        Some(SystemEvent::TaskProgress { task_id, tool_use_id, description, usage, last_tool_name: call.name.clone() })
    }

    pub(crate) fn finished(&mut self, task: &BackgroundTask, report: &TaskReport) -> [SystemEvent; 2] {
        let tool_uses = self.0.remove(&task.call_id).map_or(0, |running| running.tool_uses);
        let total_tokens = report.tokens.prompt().saturating_add(report.tokens.output);
        let status = match report.status {
            TaskStatus::Completed => "completed",
            TaskStatus::Failed => "failed",
            TaskStatus::Stopped => "killed",
        };
        let notification = SystemEvent::TaskNotification {
            task_id: task.id.clone(),
            tool_use_id: task.call_id.clone(),
            status: report.status,
            output_file: report.output_file.clone().unwrap_or_default().display().to_string(),
            summary: cut(&report.summary, SUMMARY_TEXT),
            usage: TaskUsage { total_tokens, tool_uses, duration_ms: millis(report.duration) },
        };
        [
            SystemEvent::TaskUpdated { task_id: task.id.clone(), patch: TaskPatch { status: status.into() } },
            notification,
        ]
    }
}
