//! Runs a subagent as an engine of its own.

use std::sync::Arc;

use agent_context::Context;
use agent_core::{
    Id, Journal, PartError, PermissionMode, PermissionPolicy, Scope, SubagentIdentity, SubagentTask, TurnResult,
    async_trait,
    subagent::{AgentDefinition, Spawner},
    tool::{
        current_tool_name,
        names::{AGENT, SKILL},
    },
};
use agent_query_loop::{Prompt, QueryEngine};

use super::{Conversation, EngineFactory, worktree::Worktree};
use crate::{SetupError, error::ResultExt, hooks::rule_matcher};

const IN_WORKTREE: &str = "You work in a git worktree of your own, made from the last commit, so it lacks uncommitted \
    and ignored files. Take a path in the main checkout to mean the same file in your working folder. What you leave \
    there is committed to a branch for you.";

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
        worktree: Option<&Worktree>,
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
        let (mut policy, mut hooks) = (parent.policy.clone(), parent.hooks.branch());
        if let Some(worktree) = worktree {
            policy = worktree.policy(&policy).context("its worktree")?;
            hooks = hooks.rule_matcher(rule_matcher(&policy, &worktree.root)).in_worktree_of(&factory.config.root);
        }
        let policy =
            policy.narrowed(denied, agent.permission_mode, "its disallowedTools").context("disallowedTools")?;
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
            root: worktree.map_or(&parent.root, |worktree| &worktree.root).clone(),
            depth: parent.depth + 1,
            ancestors: parent.ancestors.iter().chain(parent.handle.get()).cloned().collect(),
            handle: Arc::default(),
        })
    }

    fn engine(&self, conversation: &Conversation, agent: &AgentDefinition, task: &SubagentTask, id: Id) -> QueryEngine {
        let factory = &self.factory;
        let mut context = factory.context.for_subagent(factory.project.prompt_of(agent));
        if conversation.root != factory.config.root {
            let filter = agent_core::PermissionPolicy::read_filter(&conversation.policy);
            context = context.in_worktree(&conversation.root, filter).append_system_prompt(IN_WORKTREE);
        }
        let context = factory.config.memory.folder_of(agent).into_iter().fold(context, Context::memory_folder);
        let mut identity = SubagentIdentity::new(task.id.clone(), task.kind.clone());
        identity.main_transcript_path = factory.journal.as_ref().and_then(|journal| journal.path());
        let mut engine = factory.engine(conversation, context).session_id(id).subagent(identity);
        if let Some(journal) = &factory.journal {
            engine = engine.journal(Arc::new(journal.subagent(task)));
        }
        conversation.finish(engine)
    }

    async fn run_in(
        &self,
        worktree: Option<&Worktree>,
        agent: &AgentDefinition,
        task: SubagentTask,
        scope: &Scope,
    ) -> Result<TurnResult, String> {
        let mut notices = Vec::new();
        let starting = scope.cancel.run_until_cancelled(self.conversation(agent, &task, worktree, &mut notices));
        let conversation = starting.await.ok_or("It was interrupted.")?.map_err(|error| cannot_start(agent, error))?;
        for notice in notices {
            self.report(notice, scope).await;
        }
        let result = run_turn(self.engine(&conversation, agent, &task, scope.session_id), task, scope).await;
        if let Some(servers) = conversation.own_servers {
            servers.close().await;
        }
        result
    }

    async fn report(&self, notice: String, scope: &Scope) {
        if self.factory.project.is_news(&notice) {
            scope.events.notice(notice).await;
        }
    }

    /// Tells the user too why a subagent cannot start, since the model may go on without it.
    async fn refuse(&self, why: String, scope: &Scope) -> Result<TurnResult, PartError> {
        self.report(why.clone(), scope).await;
        Err(why.into())
    }
}

#[async_trait]
impl Spawner for SubagentSpawner {
    fn kinds(&self) -> Vec<AgentDefinition> {
        self.factory.project.agents.clone()
    }

    async fn run(&self, task: SubagentTask, scope: &Scope) -> Result<TurnResult, PartError> {
        let (factory, mode) = (&self.factory, self.parent.policy.mode());
        let agent = AgentDefinition::find(&factory.project.agents, &task.kind);
        let agent = agent.ok_or_else(|| format!("There is no agent `{}`.", task.kind))?;
        if let Some(why) = factory.unknown_tools(agent) {
            return self.refuse(why, scope).await;
        }
        // In plan mode there are no changes to keep apart, and a worktree would itself be one.
        if task.isolation.or(agent.isolation).is_none() || mode == PermissionMode::Plan {
            return Ok(self.run_in(None, agent, task, scope).await?);
        }
        let trusts_filters = factory.project.is_trusted || mode == PermissionMode::BypassPermissions;
        let worktree = match Worktree::create(&factory.launcher, &task.id, trusts_filters, scope).await {
            Ok(worktree) => worktree,
            Err(why) => return self.refuse(cannot_start(agent, format!("it needs a worktree: {why}")), scope).await,
        };
        let mut result = self.run_in(Some(&worktree), agent, task, scope).await;
        for note in worktree.close(&agent.name, scope).await {
            let (Ok(TurnResult { text, .. }) | Err(text)) = &mut result;
            *text = format!("{text}\n\n[{note}]");
        }
        Ok(result?)
    }
}

impl EngineFactory {
    /// Says so if none of the agent's `tools` exists, as when it was written for another program.
    pub(super) fn unknown_tools(&self, agent: &AgentDefinition) -> Option<String> {
        let listed = agent.tools.as_ref().filter(|tools| !tools.is_empty() && agent.mcp_servers.is_none())?;
        let is_known = |entry: &String| {
            let name = current_tool_name(entry.split('(').next().unwrap_or(entry));
            [AGENT, SKILL, "*", "none"].contains(&name) || name.starts_with("mcp__") || self.toolbox.has(name)
        };
        (!listed.iter().any(is_known))
            .then(|| format!("The agent `{}` has no tools: none of {} exists here.", agent.name, listed.join(", ")))
    }
}

fn cannot_start(agent: &AgentDefinition, why: impl std::fmt::Display) -> String {
    format!("The agent `{}` cannot start: {why}", agent.name)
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
