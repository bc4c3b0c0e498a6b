//! Runs a subagent as an engine of its own.

use std::sync::Arc;

use agent_context::Context;
use agent_core::{
    Id, Journal, PartError, Scope, SubagentIdentity, SubagentTask, TurnResult, async_trait,
    subagent::{AgentDefinition, Spawner},
};
use agent_query_loop::{Prompt, QueryEngine};

use super::{Conversation, EngineFactory};
use crate::{SetupError, error::ResultExt};

/// Starts the subagents of one conversation.
pub(super) struct SubagentSpawner {
    pub factory: Arc<EngineFactory>,
    pub parent: Conversation,
}

impl SubagentSpawner {
    /// Narrows the parent's conversation by the agent's definition, and starts the agent's own MCP servers.
    async fn conversation(
        &self,
        agent: &AgentDefinition,
        task: &SubagentTask,
        notices: &mut Vec<String>,
    ) -> Result<Conversation, SetupError> {
        let (factory, parent) = (&self.factory, &self.parent);
        let named = [factory.config.subagent_model.as_deref(), task.model.as_deref(), agent.model.as_deref()];
        let named = named.into_iter().flatten().find(|name| *name != "inherit");
        let inherited = || parent.handle.get().map(|handle| handle.context_usage().model);

        let mut settings = parent.settings.clone();
        settings.model = named.map(str::to_owned).or_else(inherited).unwrap_or(settings.model);
        settings.effort = task.effort.or(agent.effort).or(settings.effort);
        settings.max_rounds = agent.max_turns.or(settings.max_rounds);
        settings.task_budget = None;
        settings.token_budget = None;
        settings.structured_output_tries = None;

        let denied = agent.disallowed_tools.as_deref().unwrap_or_default();
        let policy = parent.policy.narrowed(denied, agent.permission_mode, "its disallowedTools");
        let policy = policy.context("disallowedTools")?;
        let hooks = parent.hooks.branch();
        hooks.add(factory.hook_settings.of_agent(&factory.project, agent, &policy, notices)?.of_subagent(&agent.name));
        #[cfg(feature = "mcp")]
        let own_servers = factory.mcp.start_for_agent(&factory.project, agent).await?;
        #[cfg(not(feature = "mcp"))]
        let own_servers = if agent.mcp_servers.is_some() { Err(SetupError::missing_feature("mcp"))? } else { None };
        Ok(Conversation {
            model: factory.recording.conversation_model(Some(task)),
            settings,
            policy,
            tools: parent.tools.clone().narrowed(agent),
            hooks: Arc::new(hooks),
            own_servers,
            depth: parent.depth + 1,
            handle: Arc::default(),
        })
    }

    fn engine(&self, conversation: &Conversation, agent: &AgentDefinition, task: &SubagentTask, id: Id) -> QueryEngine {
        let factory = &self.factory;
        let context = factory.context.for_subagent(factory.project.prompt_of(agent));
        let context = factory.config.memory.folder_of(agent).into_iter().fold(context, Context::memory_folder);
        let mut identity = SubagentIdentity::new(task.id.clone(), task.kind.clone());
        identity.main_transcript_path = factory.journal.as_ref().and_then(|journal| journal.path());
        let mut engine = factory.engine(conversation, context).session_id(id).subagent(identity);
        if let Some(journal) = &factory.journal {
            engine = engine.journal(Arc::new(journal.subagent(task)));
        }
        conversation.finish(engine)
    }
}

#[async_trait]
impl Spawner for SubagentSpawner {
    fn kinds(&self) -> Vec<AgentDefinition> {
        self.factory.project.agents.clone()
    }

    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError> {
        let agent = self.factory.project.agent(&task.kind);
        let agent = agent.ok_or_else(|| format!("There is no agent `{}`.", task.kind))?;
        let mut notices = Vec::new();
        let starting = scope.cancel.run_until_cancelled(self.conversation(&agent, &task, &mut notices));
        let started = starting.await.ok_or("It was interrupted.")?;
        let conversation = started.map_err(|error| format!("The agent `{}` cannot start: {error}", agent.name))?;
        for notice in notices {
            scope.events.notice(notice).await;
        }
        let result = run_turn(self.engine(&conversation, &agent, &task, scope.session_id), task, scope).await;
        if let Some(servers) = conversation.own_servers {
            servers.close().await;
        }
        Ok(result?)
    }
}

/// Runs the subagent's one turn, and passes its events on to the parent's scope.
async fn run_turn(mut engine: QueryEngine, task: SubagentTask, scope: &Scope) -> Result<TurnResult, String> {
    let (handle, call_id) = (engine.handle(), Arc::<str>::from(task.call_id));
    // A model wrote the prompt, so its slash commands and file mentions must not be expanded.
    let mut prompt = Prompt::from(task.prompt);
    prompt.verbatim = true;
    let mut turn = engine.submit(prompt);
    let (mut interrupted, mut result) = (false, None);
    loop {
        let mut event = tokio::select! {
            biased;
            () = scope.cancel.cancelled(), if !interrupted => {
                interrupted = true;
                handle.interrupt();
                continue;
            }
            event = turn.next_event() => match event {
                Some(event) => event,
                None => return result.ok_or_else(|| "The subagent gave no result.".to_owned()),
            },
        };
        result = event.turn_result().cloned();
        event.parent_call.get_or_insert_with(|| call_id.clone());
        scope.events.send(event).await;
    }
}
