//! Builds the query engine of each conversation: the main one, and later one for each subagent.

mod config;
mod subagents;
mod worktree;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use agent_context::{Context, FileMentions, Recall, Skills};
use agent_core::{
    Approver, Catalog, Compactor, Model, PermissionPolicy, TraceContext,
    tool::names::{AGENT, SKILL},
};
use agent_cost_tracker::{Budget, Ledger};
use agent_hooks::HookRunner;
use agent_permissions::Policy;
use agent_process::Launcher;
use agent_query_loop::{EngineBuilder, Handle, QueryEngine, Settings};
use agent_session::{SessionJournal, Start};
use agent_tools::{AgentTool, ChangedFiles, Executor, ExecutorBuilder, Tasks};
pub(crate) use config::EngineConfig;
use subagents::SubagentSpawner;

use crate::{
    checks::Checks,
    hooks::HookSettings,
    limits::Limits,
    project::Project,
    recording::RecordReplay,
    sessions::Session,
    situation::Situation,
    tools::{ToolSelection, ToolServers, Toolbox},
};

/// How deeply subagents may nest.
const MAX_DEPTH: u32 = 3;

/// The parts that go into every conversation's engine. `assemble` hands them over, and only this module reads them.
pub(crate) struct EngineFactory {
    pub config: EngineConfig,
    pub limits: Limits,
    pub project: Arc<Project>,
    pub recording: RecordReplay,
    pub catalog: Arc<Catalog>,
    pub ledger: Ledger,
    pub budget: Option<Budget>,
    pub context: Context,
    pub situation: Option<Situation>,
    pub compactor: Arc<dyn Compactor>,
    pub toolbox: Toolbox,
    /// The run's MCP servers, in a build that has that feature.
    pub servers: Option<Arc<dyn ToolServers>>,
    #[cfg(feature = "mcp")]
    pub mcp: crate::mcp::McpStarter,
    pub hook_settings: Arc<HookSettings>,
    pub approver: Option<Arc<dyn Approver>>,
    pub journal: Option<Arc<SessionJournal>>,
    /// Runs the model's commands, inside the sandbox if there is one.
    pub launcher: Launcher,
    pub tasks: Tasks,
    /// The run's span, if it is traced.
    pub trace: Option<TraceContext>,
}

/// What differs between the engines of the main conversation and of each subagent.
#[derive(Clone)]
struct Conversation {
    model: Arc<dyn Model>,
    settings: Settings,
    policy: Policy,
    tools: ToolSelection,
    hooks: Arc<HookRunner>,
    /// The MCP servers that only this conversation has.
    own_servers: Option<Arc<dyn ToolServers>>,
    /// The working folder: the run's, or one in a subagent's worktree.
    root: PathBuf,
    /// 0 for the main conversation.
    depth: u32,
    /// The conversations above this one, each of which keeps a part of the budget for its report.
    ancestors: Vec<Handle>,
    /// The engine's handle, once it is built. Subagents ask it for their parent's current model.
    handle: Arc<OnceLock<Handle>>,
}

impl Conversation {
    fn finish(&self, engine: EngineBuilder) -> QueryEngine {
        let engine = engine.build();
        self.handle.get_or_init(|| engine.handle());
        engine
    }
}

impl EngineFactory {
    /// The main conversation's engine. Its Agent tool keeps the factory, to build the subagents' engines.
    pub(crate) fn into_main_engine(
        self,
        policy: Policy,
        hooks: Arc<HookRunner>,
        session: Session,
        checks: Checks,
        notices: Vec<String>,
    ) -> QueryEngine {
        let mut settings = self.config.settings.clone();
        settings.resume_permission_prompts = self.approver.is_some() && self.journal.is_some();
        let main = Conversation {
            model: self.recording.conversation_model(None),
            settings,
            policy,
            tools: self.toolbox.main_selection(),
            hooks,
            own_servers: None,
            root: self.config.root.clone(),
            depth: 0,
            ancestors: Vec::new(),
            handle: Arc::default(),
        };
        let factory = Arc::new(self);
        let (config, recording) = (&factory.config, factory.recording.clone());
        let mut engine = factory
            .engine(&main, factory.context.clone())
            .session_id(session.id)
            .review_end(move |end| recording.end_turn(end))
            .partial_events(config.partial_events);
        if session.start != Start::New {
            config.secrets.expect_unknown_masks();
        }
        engine = match session.start {
            Start::New => engine,
            Start::Forked => engine.fork(session.history),
            _ => engine.resume(session.history),
        };
        if let Some(journal) = session.journal {
            engine = engine.journal(journal);
        }
        if let Some(servers) = &factory.servers {
            engine = engine.attachments(servers.clone());
            if config.slash_commands {
                engine = engine.expander(servers.clone());
            }
        }
        engine = config.summary_model.iter().fold(engine, EngineBuilder::tool_summaries);
        let toolless = factory.project.main_agent.as_ref().and_then(|agent| factory.unknown_tools(agent));
        engine = notices.into_iter().chain(toolless).fold(engine, EngineBuilder::notice);
        main.finish(checks.add_to(engine))
    }

    /// An engine with the parts that every conversation has.
    fn engine(self: &Arc<Self>, conversation: &Conversation, context: Context) -> EngineBuilder {
        let Conversation { tools, hooks, depth, .. } = conversation;
        let (config, library) = (&self.config, &self.project.library);
        let policy: Arc<dyn PermissionPolicy> = Arc::new(conversation.policy.clone());
        let mut executor = self.executor(conversation, &policy);

        let mut skills = Skills::new(library.clone(), policy.clone(), self.launcher.clone())
            .hooks(self.hook_settings.clone().on_skill_use(conversation.policy.clone(), hooks.clone()));
        skills = self.toolbox.shell().add_to_skills(skills, conversation.policy.clone());
        if *depth < MAX_DEPTH && tools.has_built_in(AGENT) {
            let spawner = Arc::new(SubagentSpawner { factory: self.clone(), parent: conversation.clone() });
            skills = skills.spawner(spawner.clone());
            executor = executor.tool(Arc::new(AgentTool::new(spawner, self.tasks.clone())));
        }
        let skill_tool = skills.tool().filter(|_| config.slash_commands && tools.has_built_in(SKILL));
        let mut recall = config.memory.folder.iter().filter(|_| *depth == 0).fold(Recall::new(), Recall::memory_folder);
        if skill_tool.is_some() && !policy.hides(SKILL) {
            recall = recall.skills(library.clone());
        }

        let context = Arc::new(context);
        let mut engine = QueryEngine::builder(conversation.model.clone(), &conversation.root)
            .settings(conversation.settings.clone())
            .catalog(self.catalog.clone())
            .tools(Arc::new(executor.tools(skill_tool).build()))
            .context(context.clone())
            .compactor(self.compactor.clone())
            .cost_meter(Arc::new(self.ledger.clone()))
            .hooks(hooks.clone())
            .secrets(config.secrets.clone())
            .attachments(Arc::new(ChangedFiles::new()))
            .attachments(context)
            .attachments(Arc::new(self.tasks.clone()))
            .attachments(Arc::new(recall))
            .stop_check(Arc::new(self.tasks.clone()))
            .expander(Arc::new(config.home.iter().fold(FileMentions::new(policy), FileMentions::home)));
        if config.slash_commands && tools.has_built_in(SKILL) && !conversation.policy.hides(SKILL) {
            engine = engine.attachments(skills.of_subfolders());
        }
        if config.slash_commands {
            engine = engine.expander(Arc::new(skills));
        }
        if let Some(servers) = &conversation.own_servers {
            engine = engine.attachments(servers.clone());
        }
        engine = self.trace.clone().into_iter().fold(engine, EngineBuilder::trace);
        if let Some(situation) = &self.situation {
            engine = engine.preamble(situation.source(&conversation.policy, tools, self.approver.is_some()));
            engine = situation.scratch_folder().into_iter().fold(engine, EngineBuilder::scratch_folder);
        }
        if let Some(budget) = self.budget.clone() {
            let ancestors = conversation.ancestors.clone();
            let kept = move || ancestors.iter().map(Handle::money_for_report).sum();
            engine = engine.budget(move || budget.remaining() - kept());
        }
        let deadline = if *depth == 0 { self.limits.deadline } else { self.limits.subagent_deadline };
        deadline.into_iter().fold(engine, EngineBuilder::deadline)
    }

    fn executor(&self, conversation: &Conversation, policy: &Arc<dyn PermissionPolicy>) -> ExecutorBuilder {
        let tools = self.toolbox.tools(&conversation.tools, policy.clone(), conversation.depth == 0);
        let mut executor = Executor::builder(policy.clone()).tools(tools).hooks(conversation.hooks.clone());
        executor = self.config.home.iter().fold(executor, ExecutorBuilder::home);
        if let Some(servers) = &conversation.own_servers {
            executor = executor.source(servers.clone());
        }
        if let Some(servers) = &self.servers {
            executor = executor.source(conversation.tools.filter(servers.clone()));
        }
        #[cfg(feature = "mcp")]
        let executor = self.mcp.defer_above().into_iter().fold(executor, ExecutorBuilder::defer_above);
        self.approver.clone().into_iter().fold(executor, ExecutorBuilder::approver)
    }
}
