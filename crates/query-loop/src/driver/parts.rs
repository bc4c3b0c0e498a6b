use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{
    AttachmentSource, CallOutcome, Compactor, ContextSource, CostMeter, End, Hooks, Journal, Model, PromptExpander,
    Secrets, StopCheck, SubagentIdentity, ToolContext, ToolExecutor, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::ToolBatch,
    turn::{ChangeTracker, WorkingTree},
};

type Review = Box<dyn Fn(&End) -> Option<(End, String)> + Send + Sync>;

/// All that the builder was given for the driver.
pub(crate) struct Parts {
    pub model: Arc<dyn Model>,
    pub root: PathBuf,
    pub executor: Arc<dyn ToolExecutor>,
    pub context: Option<Arc<dyn ContextSource>>,
    pub compactor: Option<Arc<dyn Compactor>>,
    pub meter: Option<Arc<dyn CostMeter>>,
    pub journal: Option<Arc<dyn Journal>>,
    pub hooks: Option<Arc<dyn Hooks>>,
    pub stop_checks: Vec<Arc<dyn StopCheck>>,
    pub final_checks: Vec<Arc<dyn StopCheck>>,
    pub tracker: Option<Arc<dyn ChangeTracker>>,
    pub tree: Option<Arc<dyn WorkingTree>>,
    pub review: Option<Review>,
    pub attachments: Vec<Arc<dyn AttachmentSource>>,
    pub expanders: Vec<Arc<dyn PromptExpander>>,
    pub secrets: Secrets,
    pub deadline: Option<Instant>,
    pub time_after_deadline: Duration,
    pub partial_events: bool,
    pub summary_model: Option<String>,
    pub subagent: Option<SubagentIdentity>,
    pub notices: Vec<String>,
}

impl Parts {
    pub(crate) fn new(model: Arc<dyn Model>, root: PathBuf) -> Self {
        Self {
            model,
            root,
            executor: Arc::new(NoTools::default()),
            context: None,
            compactor: None,
            meter: None,
            journal: None,
            hooks: None,
            stop_checks: Vec::new(),
            final_checks: Vec::new(),
            tracker: None,
            tree: None,
            review: None,
            attachments: Vec::new(),
            expanders: Vec::new(),
            secrets: Secrets::default(),
            deadline: None,
            time_after_deadline: Duration::ZERO,
            partial_events: false,
            summary_model: None,
            subagent: None,
            notices: Vec::new(),
        }
    }
}

/// Offers nothing, and answers a model that calls all the same.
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
