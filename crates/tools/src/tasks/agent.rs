use std::{fmt, sync::Arc};

use agent_core::{
    Access, Effort, EndClass, PartError, SubagentTask, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, TurnResult,
    event::{BackgroundTask, TaskStatus},
    subagent::{AgentDefinition, Spawner},
    tool::{CallEffects, Concurrency},
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Ending, Tasks, new_id};
use crate::input;

/// Hands a job to a subagent and returns its last words. At most 20 run at once.
pub struct AgentTool {
    spec: ToolSpec,
    spawner: Arc<dyn Spawner>,
    kinds: Vec<AgentDefinition>,
    tasks: Tasks,
}

#[derive(Deserialize)]
struct Input {
    description: Option<String>,
    prompt: String,
    subagent_type: Option<String>,
    model: Option<String>,
    effort: Option<Effort>,
    run_in_background: Option<bool>,
    isolation: Option<String>,
}

impl AgentTool {
    /// Offers the kinds that the spawner has now. Its subagents belong to `tasks`.
    pub fn new(spawner: Arc<dyn Spawner>, tasks: Tasks) -> Self {
        let kinds = spawner.kinds();
        Self { spec: spec(&kinds), spawner, kinds, tasks }
    }

    fn read(&self, value: &Value) -> Result<(Input, &AgentDefinition), String> {
        let input: Input = input::parse(value)?;
        if input.prompt.trim().is_empty() {
            return Err("The prompt is empty. Say what the subagent is to do.".to_owned());
        }
        if input.isolation.is_some() {
            return Err("isolation is not supported: a subagent works in your folder. Leave it out.".to_owned());
        }
        let kind = match &input.subagent_type {
            Some(name) => self.kinds.iter().find(|kind| kind.name == *name),
            None => self.kinds.first(),
        };
        let kind = kind.ok_or_else(|| {
            let names: Vec<_> = self.kinds.iter().map(|kind| kind.name.as_str()).collect();
            format!("There is no such subagent_type. The types are: {}.", names.join(", "))
        })?;
        Ok((input, kind))
    }

    async fn delegate(&self, call: &ToolUse, context: &ToolContext) -> Result<ToolOutput, String> {
        let (input, kind) = self.read(&call.input)?;
        let id = new_id('a');
        let mut scope = context.scope.clone();
        scope.cancel = scope.cancel.child_token();
        let description = input.description.unwrap_or_else(|| kind.name.clone());
        let task = BackgroundTask::new(id.clone(), call.id.clone(), description, Some(kind.name.clone()));
        let slot = self.tasks.reserve(task, &context.scope, scope.cancel.clone())?;

        let mut job = SubagentTask::default();
        job.id.clone_from(&id);
        job.call_id.clone_from(&call.id);
        job.kind.clone_from(&kind.name);
        job.prompt = input.prompt;
        job.model = input.model;
        job.effort = input.effort;
        let spawner = self.spawner.clone();
        let work = async move { ending(spawner.run(job, &scope).await) };

        if input.run_in_background.or(kind.background) == Some(true) {
            let mut output = ToolOutput::text(format!(
                "Started background task {id}. Its report will come to you. Go on with other work, \
                 or end your reply to wait for it."
            ));
            output.changes.push(slot.run_in_background(work).await);
            return Ok(output);
        }
        let ending = slot.run(work).await;
        match ending.status {
            TaskStatus::Completed => Ok(ToolOutput::text(ending.text)),
            _ => Err(ending.describe("The subagent")),
        }
    }
}

fn ending(result: Result<TurnResult, PartError>) -> Ending {
    let result = match result {
        Ok(result) => result,
        Err(error) => return Ending::new(TaskStatus::Failed, format!("failed: {error}")),
    };
    let mut ending = match result.end.class() {
        EndClass::Success => Ending::new(TaskStatus::Completed, "finished"),
        EndClass::Interrupted => Ending::stopped(),
        _ => {
            let cause = result.error.as_deref().unwrap_or(result.end.name());
            Ending::new(TaskStatus::Failed, format!("failed: {cause}"))
        }
    };
    ending.tokens = result.tokens;
    ending.text = match (result.is_success(), result.text.trim().is_empty()) {
        (true, false) => result.text,
        (true, true) => "(The subagent gave no report.)".to_owned(),
        (false, false) => format!("Its last words:\n{}", result.text),
        (false, true) => String::new(),
    };
    ending
}

#[async_trait]
impl Tool for AgentTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&["isolation"])
    }

    fn inspect(&self, input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        let (_, kind) = self.read(input)?;
        Ok(CallEffects::new(Access::Named(kind.name.clone()), Concurrency::Shared))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        self.delegate(call, context).await.unwrap_or_else(ToolOutput::error)
    }
}

impl fmt::Debug for AgentTool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AgentTool").field("kinds", &self.kinds).finish_non_exhaustive()
    }
}

fn spec(kinds: &[AgentDefinition]) -> ToolSpec {
    let mut description = "Hands a large, separable job to a subagent and returns its final report. It sees none of \
        this conversation, so give it every fact it needs and say what to report. Calls in one reply run in \
        parallel, on the same files. Types (the first is the default):"
        .to_owned();
    description.extend(kinds.iter().map(|kind| format!("\n- {}: {}", kind.name, kind.description.trim())));
    let schema = json!({
        "type": "object",
        "properties": {
            "description": { "type": "string", "description": "A few words for the log" },
            "prompt": { "type": "string" },
            "subagent_type": { "type": "string" },
            "model": { "type": "string", "description": "Such as haiku, sonnet or opus" },
            "effort": { "enum": ["low", "medium", "high", "xhigh", "max"] },
            "run_in_background": { "type": "boolean", "description": "Return now; the report comes later" }
        },
        "required": ["description", "prompt"]
    });
    ToolSpec::new("Agent", description, schema)
}
