use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{
    AttachmentSource, CallOutcome, Compactor, ContextSource, CostMeter, End, Hooks, Journal, Money, PromptExpander,
    Secrets, StopCheck, SubagentIdentity, ToolContext, ToolExecutor, ToolOutput, ToolSpec, ToolUse, TraceContext,
    async_trait,
    tool::ToolBatch,
    turn::{ChangeTracker, WorkingTree},
};

type Review = Box<dyn Fn(&End) -> Option<(End, String)> + Send + Sync>;

/// The optional components and settings that the builder collects for the driver.
#[derive(Default)]
pub(crate) struct Components {
    pub root: PathBuf,
    pub executor: Option<Arc<dyn ToolExecutor>>,
    pub context: Option<Arc<dyn ContextSource>>,
    pub compactor: Option<Arc<dyn Compactor>>,
    pub meter: Option<Arc<dyn CostMeter>>,
    pub journal: Option<Arc<dyn Journal>>,
    pub hooks: Option<Arc<dyn Hooks>>,
    pub stop_checks: Vec<Arc<dyn StopCheck>>,
    pub final_checks: Vec<Arc<dyn StopCheck>>,
    pub tracker: Option<Arc<dyn ChangeTracker>>,
    pub tree: Option<Arc<dyn WorkingTree>>,
    pub attempts: Option<super::AttemptPlan>,
    pub review: Option<Review>,
    pub attachments: Vec<Arc<dyn AttachmentSource>>,
    pub preambles: Vec<Arc<dyn AttachmentSource>>,
    pub expanders: Vec<Arc<dyn PromptExpander>>,
    pub secrets: Secrets,
    pub trace: Option<TraceContext>,
    pub scratch_folder: Option<PathBuf>,
    pub money_left: Option<Box<dyn Fn() -> Money + Send + Sync>>,
    pub deadline: Option<Instant>,
    pub time_after_deadline: Duration,
    pub partial_events: bool,
    pub summary_model: Option<String>,
    pub subagent: Option<SubagentIdentity>,
    pub notices: Vec<String>,
}

impl Components {
    pub(super) fn executor(&self) -> Arc<dyn ToolExecutor> {
        self.executor.clone().unwrap_or_else(|| Arc::new(NoTools::default()))
    }
}

/// The default executor. It offers no tools, and answers any tool call with an error.
#[derive(Default)]
struct NoTools(VecDeque<ToolUse>);

#[async_trait]
impl ToolExecutor for NoTools {
    async fn specs(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    fn begin(&self, _: ToolContext) -> Box<dyn ToolBatch> {
        Box::new(Self::default())
    }
}

#[async_trait]
impl ToolBatch for NoTools {
    fn preview(&mut self, _: &ToolUse) {}

    fn commit(&mut self, calls: Vec<ToolUse>) {
        self.0 = calls.into();
    }

    async fn next(&mut self) -> Option<CallOutcome> {
        Some(CallOutcome::new(self.0.pop_front()?, ToolOutput::error("No tools are available. Answer in text.")))
    }
}
