//! The parts that the main conversation and its subagents share, and how one conversation is made of them.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use agent_context::{Context, FileMentions, Recall, Skills};
use agent_core::{Approver, Catalog, Compactor, Model, PermissionPolicy, Tool};
use agent_cost_tracker::Ledger;
use agent_hooks::HookRunner;
use agent_permissions::Policy;
use agent_process::Launcher;
use agent_query_loop::{EngineBuilder, Handle, QueryEngine, Settings};
use agent_session::SessionJournal;
use agent_tools::{ChangedFiles, Executor, GiveUp, Tasks};

use crate::{
    config::Config,
    hooks,
    mcp::Starter,
    project::{Project, memory_folder},
    recording::Tape,
    subagents::Subagents,
    toolbox::{Extension, Selection, Toolbox},
};

/// How many subagents deep the work may go.
const MAX_DEPTH: u32 = 3;

pub(crate) struct Workshop {
    pub config: Arc<Config>,
    pub project: Arc<Project>,
    pub catalog: Arc<Catalog>,
    /// For requests that belong to no conversation.
    pub model: Arc<dyn Model>,
    pub tape: Tape,
    pub ledger: Ledger,
    pub context: Context,
    pub compactor: Arc<dyn Compactor>,
    pub toolbox: Toolbox,
    pub mcp: Option<Arc<dyn Extension>>,
    pub mcp_starter: Starter,
    /// The main conversation's.
    pub hooks: Arc<HookRunner>,
    pub approver: Option<Arc<dyn Approver>>,
    pub journal: Option<Arc<SessionJournal>>,
    /// Runs the model's commands, inside the sandbox if there is one.
    pub confined: Launcher,
    pub tasks: Tasks,
    pub deadline: Option<Instant>,
}

/// What sets one conversation apart from the others.
#[derive(Clone)]
pub(crate) struct Role {
    pub model: Arc<dyn Model>,
    pub settings: Settings,
    pub policy: Policy,
    pub tools: Selection,
    pub hooks: Arc<HookRunner>,
    /// MCP servers that no other conversation has.
    pub own_servers: Option<Arc<dyn Extension>>,
    /// 0 for the main conversation.
    pub depth: u32,
    /// Set once the conversation's engine is built.
    pub handle: Arc<OnceLock<Handle>>,
}

impl Workshop {
    /// An engine with all that every conversation has. `own_tool` is for this one alone.
    pub(crate) fn engine(
        self: &Arc<Self>,
        role: &Role,
        context: Context,
        own_tool: Option<Arc<dyn Tool>>,
    ) -> EngineBuilder {
        let policy: Arc<dyn PermissionPolicy> = Arc::new(role.policy.clone());
        let may_delegate = role.depth < MAX_DEPTH && role.tools.has_built_in("Agent");
        let spawner = may_delegate.then(|| Arc::new(Subagents::new(self.clone(), role.clone())));
        let mut skills = Skills::new(self.project.library.clone(), policy.clone(), self.confined.clone())
            .hooks(hooks::on_skill_use(self.config.clone(), role.policy.clone(), role.hooks.clone()));
        let mut tools = self.toolbox.tools(&role.tools, &role.policy);
        if let Some(spawner) = spawner {
            skills = skills.spawner(spawner.clone());
            tools.push(Arc::new(agent_tools::AgentTool::new(spawner, self.tasks.clone())));
        }
        if role.tools.has_built_in(GiveUp::NAME) && (role.depth > 0 || !self.config.options.hosted) {
            tools.push(Arc::new(GiveUp::new()));
        }
        let offers_skills = !self.config.options.disable_slash_commands;
        let skill_tool = skills.tool().filter(|_| offers_skills && role.tools.has_built_in("Skill"));
        let recall = self.recall(role, skill_tool.is_some() && !policy.hides("Skill"));

        let mut executor =
            Executor::builder(policy.clone()).tools(tools).tools(skill_tool).tools(own_tool).hooks(role.hooks.clone());
        if let Some(servers) = &role.own_servers {
            executor = executor.source(servers.clone());
        }
        if let Some(source) = self.toolbox.source(&role.tools) {
            executor = executor.source(source);
        }
        if let Some(approver) = &self.approver {
            executor = executor.approver(approver.clone());
        }
        let context = Arc::new(context);
        let mut engine = QueryEngine::builder(role.model.clone(), &self.config.root)
            .settings(role.settings.clone())
            .catalog(self.catalog.clone())
            .permission_policy(policy.clone())
            .context(context.clone())
            .compactor(self.compactor.clone())
            .cost_meter(Arc::new(self.ledger.clone()))
            .hooks(role.hooks.clone())
            .secrets(self.config.secrets.clone())
            .attachments(Arc::new(ChangedFiles::new()))
            .attachments(context)
            .attachments(Arc::new(self.tasks.clone()))
            .attachments(Arc::new(recall))
            .stop_check(Arc::new(self.tasks.clone()));
        if let Some(deadline) = self.deadline {
            engine = engine.deadline(deadline);
        }
        let mut mentions = FileMentions::new(policy);
        if let Some(home) = &self.config.home {
            mentions = mentions.home(home);
        }
        engine = engine.expander(Arc::new(mentions));
        if offers_skills {
            engine = engine.expander(Arc::new(skills));
        }
        if let Some(servers) = &role.own_servers {
            engine = engine.attachments(servers.clone());
        }
        if role.depth == 0
            && let Some(mcp) = &self.mcp
        {
            engine = engine.attachments(mcp.clone());
            if offers_skills {
                engine = engine.expander(mcp.clone());
            }
        }
        engine.tools(Arc::new(executor.build()))
    }

    fn recall(&self, role: &Role, has_skill_tool: bool) -> Recall {
        let mut recall = Recall::new();
        if let Some(folder) = memory_folder(&self.config).filter(|_| role.depth == 0) {
            recall = recall.memory_folder(folder);
        }
        if has_skill_tool { recall.skills(self.project.library.clone()) } else { recall }
    }
}
