//! Runs a subagent as an engine of its own.

use std::sync::Arc;

use agent_context::Context;
use agent_core::{
    Journal, PartError, Scope, SubagentIdentity, SubagentTask, TurnResult, async_trait,
    subagent::{AgentDefinition, Spawner},
};
use agent_query_loop::{Prompt, QueryEngine};

use crate::{
    SetupError,
    error::About,
    hooks,
    mcp::{self, Mcp},
    project::agent_memory_folder,
    workshop::{Role, Workshop},
};

/// Starts the subagents of one conversation.
pub(crate) struct Subagents {
    workshop: Arc<Workshop>,
    parent: Role,
}

impl Subagents {
    pub(crate) fn new(workshop: Arc<Workshop>, parent: Role) -> Self {
        Self { workshop, parent }
    }

    /// The subagent's role, its own servers, and what the user should know of it.
    async fn role(&self, agent: &AgentDefinition, task: &SubagentTask) -> Result<(Role, Mcp, Vec<String>), SetupError> {
        let Workshop { config, project, mcp_starter, deadline, .. } = &*self.workshop;
        let forced = config.environment.get("CLAUDE_CODE_SUBAGENT_MODEL");
        let named = [forced, task.model.as_deref(), agent.model.as_deref()]
            .into_iter()
            .flatten()
            .find(|name| *name != "inherit");
        let inherited = || self.parent.handle.get().map(|handle| handle.context_usage().model);

        let mut settings = self.parent.settings.clone();
        settings.model = named.map(str::to_owned).or_else(inherited).unwrap_or(settings.model);
        settings.effort = task.effort.or(agent.effort).or(settings.effort);
        settings.max_rounds = agent.max_turns.or(settings.max_rounds);
        settings.task_budget = None;
        settings.token_budget = None;
        settings.structured_output_tries = None;
        let policy = self.parent.policy.narrowed(
            agent.disallowed_tools.as_deref().unwrap_or_default(),
            agent.permission_mode,
            "its disallowedTools",
        );
        let policy = policy.about("disallowedTools")?;
        let (own_hooks, notices) = hooks::of_agent(config, project, agent, &policy)?;
        let hooks = self.parent.hooks.branch();
        hooks.add(own_hooks.of_subagent(&agent.name));
        let own = Mcp::of_agent(config, project, agent, mcp_starter)?;
        own.await_required(*deadline).await?;
        let role = Role {
            model: self.workshop.tape.conversation(Some(task)),
            settings,
            policy,
            tools: self.parent.tools.clone().narrowed(mcp::tools_of(agent).as_deref()),
            hooks: Arc::new(hooks),
            own_servers: own.extension(),
            depth: self.parent.depth + 1,
            handle: Arc::default(),
        };
        Ok((role, own, notices))
    }

    fn engine(&self, role: &Role, agent: &AgentDefinition, task: &SubagentTask, scope: &Scope) -> QueryEngine {
        let workshop = &self.workshop;
        let context = workshop.context.for_subagent(workshop.project.prompt_of(agent));
        let context = agent_memory_folder(&workshop.config, agent).into_iter().fold(context, Context::memory_folder);
        let mut identity = SubagentIdentity::new(task.id.clone(), task.kind.clone());
        identity.main_transcript_path = workshop.journal.as_ref().and_then(|journal| journal.path());
        let mut engine = workshop.engine(role, context, None).session_id(scope.session_id).subagent(identity);
        if let Some(journal) = &workshop.journal {
            engine = engine.journal(Arc::new(journal.subagent(task)));
        }
        let engine = engine.build();
        role.handle.get_or_init(|| engine.handle());
        engine
    }
}

#[async_trait]
impl Spawner for Subagents {
    fn kinds(&self) -> Vec<AgentDefinition> {
        self.workshop.project.agents.clone()
    }

    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError> {
        let agent =
            self.workshop.project.agent(&task.kind).ok_or_else(|| format!("There is no agent `{}`.", task.kind))?;
        let role = scope.cancel.run_until_cancelled(self.role(&agent, &task)).await.ok_or("It was interrupted.")?;
        let (role, own, notices) = role.map_err(|error| format!("The agent `{}` cannot start: {error}", agent.name))?;
        for notice in notices {
            scope.events.notice(notice).await;
        }
        let result = relay(self.engine(&role, &agent, &task, scope), task, scope).await;
        own.close().await;
        Ok(result?)
    }
}

/// Runs the subagent's one turn, and passes its events on to the parent's scope.
async fn relay(mut engine: QueryEngine, task: SubagentTask, scope: &Scope) -> Result<TurnResult, String> {
    let (handle, call_id) = (engine.handle(), Arc::<str>::from(task.call_id));
    // A model wrote it, so nothing in it may act as the user's command.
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
