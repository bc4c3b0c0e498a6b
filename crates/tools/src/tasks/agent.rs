use std::sync::{Arc, OnceLock};

use agent_core::{
    Access, Effort, EndClass, PartError, SubagentTask, ToolContext, ToolOutput, ToolSpec, ToolUse, TurnResult,
    async_trait,
    event::{BackgroundTask, TaskStatus},
    subagent::{AgentDefinition, Isolation, Spawner},
    tool::{CallEffects, Concurrency, names},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{TaskOutcome, Tasks, new_id};
use crate::typed::{TypedTool, impl_tool};

const DESCRIPTION: &str = "Hands a large, separable job to a subagent and returns its final report. It sees none of \
    this conversation, so give it every fact it needs and say what to report. Calls in one reply run in \
    parallel, on the same files. Types (the first is the default):";

/// The `Agent` tool: hands a task to a subagent and returns its final message. At most 20 run at once.
#[derive(derive_more::Debug)]
#[debug("AgentTool")]
pub struct AgentTool {
    spec: OnceLock<ToolSpec>,
    spawner: Arc<dyn Spawner>,
    kinds: Vec<AgentDefinition>,
    tasks: Tasks,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Input {
    /// A few words for the log
    #[schemars(required)]
    description: Option<String>,
    prompt: String,
    subagent_type: Option<String>,
    /// Such as haiku, sonnet or opus
    model: Option<String>,
    #[schemars(with = "Option<Value>", extend("enum" = ["low", "medium", "high", "xhigh", "max"]))]
    effort: Option<Effort>,
    /// Return now; the report comes later
    run_in_background: Option<bool>,
    #[schemars(skip)]
    isolation: Option<Isolation>,
}

impl AgentTool {
    /// Offers the kinds that the spawner has now. Its subagents belong to `tasks`.
    pub fn new(spawner: Arc<dyn Spawner>, tasks: Tasks) -> Self {
        Self { spec: OnceLock::new(), kinds: spawner.kinds(), spawner, tasks }
    }

    fn kind(&self, input: &Input) -> Result<&AgentDefinition, String> {
        let named = |name: &String| AgentDefinition::find(&self.kinds, name);
        input.subagent_type.as_ref().map_or(self.kinds.first(), named).ok_or_else(|| {
            let names: Vec<_> = self.kinds.iter().map(|kind| kind.name.as_str()).collect();
            format!("There is no such subagent_type. The types are: {}.", names.join(", "))
        })
    }
}

impl_tool!(AgentTool);

#[async_trait]
impl TypedTool for AgentTool {
    type Input = Input;

    const UNLISTED_ARGUMENTS: &[&str] = &["isolation"];

    fn describe(&self, schema: Value) -> ToolSpec {
        let kinds = self.kinds.iter().map(|kind| format!("\n- {}: {}", kind.name, kind.description.trim()));
        ToolSpec::new(names::AGENT, format!("{DESCRIPTION}{}", kinds.collect::<String>()), schema)
    }

    fn validate(&self, input: &Input, _: &ToolContext) -> Result<(), PartError> {
        if input.prompt.trim().is_empty() {
            return Err("The prompt is empty. Say what the subagent is to do.".into());
        }
        Ok(())
    }

    fn effects(&self, input: Input, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Named(self.kind(&input)?.name.clone()), Concurrency::Shared))
    }

    async fn call(&self, input: Input, call: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError> {
        let kind = self.kind(&input)?;
        let id = new_id('a');
        let mut scope = context.scope.clone();
        scope.cancel = scope.cancel.child_token();
        let description = input.description.unwrap_or_else(|| kind.name.clone());
        let task = BackgroundTask::new(id.clone(), call.id.clone(), description, Some(kind.name.clone()));
        let slot = self.tasks.reserve(task, &context.scope, scope.cancel.clone())?;

        let mut request = SubagentTask::default();
        request.id.clone_from(&id);
        request.call_id.clone_from(&call.id);
        request.kind.clone_from(&kind.name);
        request.prompt = input.prompt;
        request.model = input.model;
        request.effort = input.effort;
        request.isolation = input.isolation;
        let spawner = self.spawner.clone();
        let work = Box::pin(async move { outcome(spawner.run(request, &scope).await) });

        if input.run_in_background.or(kind.background) == Some(true) {
            let mut output = ToolOutput::text(format!(
                "Started background task {id}. Its report will come to you. Go on with other work, \
                 or end your reply to wait for it."
            ));
            output.changes.push(slot.run_in_background(work, None).await);
            return Ok(output);
        }
        let outcome = slot.run(work).await;
        match outcome.status {
            TaskStatus::Completed => Ok(ToolOutput::text(outcome.text)),
            _ => Err(outcome.describe("The subagent").into()),
        }
    }
}

fn outcome(result: Result<TurnResult, PartError>) -> TaskOutcome {
    let result = match result {
        Ok(result) => result,
        Err(error) => return TaskOutcome::new(TaskStatus::Failed, format!("failed: {error}")),
    };
    let mut outcome = match result.end.class() {
        EndClass::Success => TaskOutcome::new(TaskStatus::Completed, "finished"),
        EndClass::Interrupted => TaskOutcome::stopped(),
        _ => {
            let cause = result.error.as_deref().unwrap_or(result.end.name());
            TaskOutcome::new(TaskStatus::Failed, format!("failed: {cause}"))
        }
    };
    outcome.tokens = result.tokens;
    outcome.text = match (result.is_success(), result.text.trim().is_empty()) {
        (true, false) => result.text,
        (true, true) => "(The subagent gave no report.)".to_owned(),
        (false, false) => format!("Its last words:\n{}", result.text),
        (false, true) => String::new(),
    };
    outcome
}
