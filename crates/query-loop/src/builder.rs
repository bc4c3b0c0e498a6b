use std::{fmt, path::PathBuf, sync::Arc, time::Instant};

use agent_core::{
    AttachmentSource, Catalog, Compactor, ContextSource, CostMeter, End, History, Hooks, Id, Journal, Model,
    PermissionPolicy, PromptExpander, Secrets, StopCheck, SubagentIdentity, ToolExecutor,
    event::EventSender,
    hook::SessionStartSource,
    turn::{ChangeTracker, WorkingTree},
};

use crate::{
    Handle, QueryEngine, Settings,
    driver::{Driver, Parts},
    machine::{CheckCounts, Machine},
};

/// Joins parts into a [`QueryEngine`]. Only the model is needed; what is left out is not done.
#[must_use]
pub struct EngineBuilder {
    parts: Parts,
    settings: Settings,
    catalog: Option<Arc<Catalog>>,
    policy: Option<Arc<dyn PermissionPolicy>>,
    session_id: Id,
    history: History,
    start_source: SessionStartSource,
}

impl EngineBuilder {
    pub(crate) fn new(model: Arc<dyn Model>, root: PathBuf) -> Self {
        Self {
            parts: Parts::new(model, root),
            settings: Settings::default(),
            catalog: None,
            policy: None,
            session_id: Id::random(),
            history: History::default(),
            start_source: SessionStartSource::Startup,
        }
    }

    /// The model's parameters and the turn's limits.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// What is known of models, in place of the built-in table.
    pub fn catalog(mut self, catalog: Arc<Catalog>) -> Self {
        self.catalog = Some(catalog);
        self
    }

    /// Runs the model's calls.
    pub fn tools(mut self, executor: Arc<dyn ToolExecutor>) -> Self {
        self.parts.executor = executor;
        self
    }

    /// The executor's policy, so that the handle can change its mode and commands can add rules for a turn.
    /// The engine judges no call with it: give it to the executor too.
    pub fn permission_policy(mut self, policy: Arc<dyn PermissionPolicy>) -> Self {
        self.policy = Some(policy);
        self
    }

    /// Supplies the system prompt and the opening.
    pub fn context(mut self, context: Arc<dyn ContextSource>) -> Self {
        self.parts.context = Some(context);
        self
    }

    /// Caps results and shrinks history.
    pub fn compactor(mut self, compactor: Arc<dyn Compactor>) -> Self {
        self.parts.compactor = Some(compactor);
        self
    }

    /// Gives the totals that results report and the journal keeps.
    pub fn cost_meter(mut self, meter: Arc<dyn CostMeter>) -> Self {
        self.parts.meter = Some(meter);
        self
    }

    /// Stores every record.
    pub fn journal(mut self, journal: Arc<dyn Journal>) -> Self {
        self.parts.journal = Some(journal);
        self
    }

    /// Runs around sessions, prompts, compactions and stops. Hooks around calls are the executor's.
    pub fn hooks(mut self, hooks: Arc<dyn Hooks>) -> Self {
        self.parts.hooks = Some(hooks);
        self
    }

    /// Adds a check on whether a turn may end. Checks run in this order, and before the stop hooks.
    pub fn stop_check(mut self, check: Arc<dyn StopCheck>) -> Self {
        self.parts.stop_checks.push(check);
        self
    }

    /// Adds a check that runs after the stop hooks, once no process can change the tree. No turn succeeds unless it passes.
    pub fn final_check(mut self, check: Arc<dyn StopCheck>) -> Self {
        self.parts.final_checks.push(check);
        self
    }

    /// Tells results and the journal all that changed on disk.
    pub fn change_tracker(mut self, tracker: Arc<dyn ChangeTracker>) -> Self {
        self.parts.tracker = Some(tracker);
        self
    }

    /// Gives the change tracker this long after the deadline, in place of the three seconds that it has after an interrupt.
    pub fn time_after_deadline(mut self, time: std::time::Duration) -> Self {
        self.parts.time_after_deadline = time;
        self
    }

    /// Ends the processes that could change the tree before it is checked, and tells whether commands changed it.
    pub fn working_tree(mut self, tree: Arc<dyn WorkingTree>) -> Self {
        self.parts.tree = Some(tree);
        self
    }

    /// Shows `review` how each turn is about to end. It may name a fault, and the failure that the turn ends with instead.
    pub fn review_end(mut self, review: impl Fn(&End) -> Option<(End, String)> + Send + Sync + 'static) -> Self {
        self.parts.review = Some(Box::new(review));
        self
    }

    /// Adds a source of attachments.
    pub fn attachments(mut self, source: Arc<dyn AttachmentSource>) -> Self {
        self.parts.attachments.push(source);
        self
    }

    /// Adds an expander of prompts. The first that replaces a text is the last to see it.
    pub fn expander(mut self, expander: Arc<dyn PromptExpander>) -> Self {
        self.parts.expanders.push(expander);
        self
    }

    /// Masks these in all that enters history or an event.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.parts.secrets = secrets;
        self
    }

    /// Ends whatever turn runs at this time, and every later one at once.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.parts.deadline = Some(deadline);
        self
    }

    /// Reports the model's stream event by event.
    pub fn partial_events(mut self, wanted: bool) -> Self {
        self.parts.partial_events = wanted;
        self
    }

    /// Has this model describe each batch of calls in a line.
    pub fn tool_summaries(mut self, model: impl Into<String>) -> Self {
        self.parts.summary_model = Some(model.into());
        self
    }

    /// Makes the conversation a subagent's, which changes the hooks that run.
    pub fn subagent(mut self, identity: SubagentIdentity) -> Self {
        self.parts.subagent = Some(identity);
        self
    }

    /// Names the session.
    pub fn session_id(mut self, id: Id) -> Self {
        self.session_id = id;
        self
    }

    /// Goes on from this history, with its record of files read and its cost.
    pub fn resume(mut self, history: History) -> Self {
        self.history = history;
        self.start_source = SessionStartSource::Resume;
        self
    }

    /// As [`resume`](Self::resume), for a copy of another session.
    pub fn fork(self, history: History) -> Self {
        Self { start_source: SessionStartSource::Fork, ..self.resume(history) }
    }

    /// Adds something that the user should know. It is reported when the first turn begins.
    pub fn notice(mut self, text: impl Into<String>) -> Self {
        self.parts.notices.push(text.into());
        self
    }

    /// The engine. Nothing is read, started or sent before its first turn.
    pub fn build(self) -> QueryEngine {
        if let Some(meter) = &self.parts.meter {
            meter.restore(self.history.cost());
        }
        let checks = CheckCounts { before_hooks: self.parts.stop_checks.len(), finals: self.parts.final_checks.len() };
        let machine =
            Machine::new(self.settings, self.catalog.unwrap_or_default(), self.session_id, self.history, Id::random())
                .with_compactor(self.parts.compactor.clone())
                .with_checks(checks)
                .for_subagent(self.parts.subagent.is_some())
                .with_secrets(self.parts.secrets.clone());
        let (events, receiver) = EventSender::channel();
        QueryEngine::new(
            Driver::new(self.parts, machine, Handle::new(self.policy), events, self.start_source),
            receiver,
        )
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EngineBuilder").finish_non_exhaustive()
    }
}
