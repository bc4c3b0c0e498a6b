use std::{path::PathBuf, sync::Arc, time::Instant};

use agent_core::{
    AttachmentSource, Catalog, Compactor, ContextSource, CostMeter, End, History, Hooks, Id, Journal, Model, Money,
    PromptExpander, Secrets, StopCheck, SubagentIdentity, ToolExecutor, TraceContext,
    attempts::{Attempts, BudgetShare},
    event::EventSender,
    hook::SessionStartSource,
    turn::{ChangeTracker, WorkingTree},
};

use crate::{
    Handle, QueryEngine, Settings,
    driver::{Components, Driver},
    machine::Machine,
};

/// Builds a [`QueryEngine`]. Only the model is required, and a component that is left out is skipped.
#[must_use]
#[derive(derive_more::Debug)]
#[debug("EngineBuilder")]
pub struct EngineBuilder {
    model: Arc<dyn Model>,
    components: Components,
    settings: Settings,
    catalog: Option<Arc<Catalog>>,
    session_id: Id,
    history: History,
    start_source: SessionStartSource,
}

impl EngineBuilder {
    pub(crate) fn new(model: Arc<dyn Model>, root: PathBuf) -> Self {
        Self {
            model,
            components: Components { root, ..Components::default() },
            settings: Settings::default(),
            catalog: None,
            session_id: Id::random(),
            history: History::default(),
            start_source: SessionStartSource::Startup,
        }
    }

    /// Sets the model's parameters and the turn's limits.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Replaces the built-in catalog of models.
    pub fn catalog(mut self, catalog: Arc<Catalog>) -> Self {
        self.catalog = Some(catalog);
        self
    }

    /// Sets the executor that runs the model's tool calls.
    pub fn tools(mut self, executor: Arc<dyn ToolExecutor>) -> Self {
        self.components.executor = Some(executor);
        self
    }

    /// Sets the source of the system prompt and the initial attachments.
    pub fn context(mut self, context: Arc<dyn ContextSource>) -> Self {
        self.components.context = Some(context);
        self
    }

    /// Sets the compactor, which cuts tool results to size and compacts history.
    pub fn compactor(mut self, compactor: Arc<dyn Compactor>) -> Self {
        self.components.compactor = Some(compactor);
        self
    }

    /// Sets the meter whose totals results report and the journal keeps.
    pub fn cost_meter(mut self, meter: Arc<dyn CostMeter>) -> Self {
        self.components.meter = Some(meter);
        self
    }

    /// Sets the journal that stores every record.
    pub fn journal(mut self, journal: Arc<dyn Journal>) -> Self {
        self.components.journal = Some(journal);
        self
    }

    /// Sets the hooks for sessions, prompts, compactions and stops. The executor runs those for tool calls.
    pub fn hooks(mut self, hooks: Arc<dyn Hooks>) -> Self {
        self.components.hooks = Some(hooks);
        self
    }

    /// Adds a check that runs when the model stops. Checks run in the order added, and before the stop hooks.
    pub fn stop_check(mut self, check: Arc<dyn StopCheck>) -> Self {
        self.components.stop_checks.push(check);
        self
    }

    /// Adds a check that runs after the stop hooks, once no process can change the tree. No turn succeeds unless it passes.
    pub fn final_check(mut self, check: Arc<dyn StopCheck>) -> Self {
        self.components.final_checks.push(check);
        self
    }

    /// Sets the tracker that reports every changed file to results and the journal.
    pub fn change_tracker(mut self, tracker: Arc<dyn ChangeTracker>) -> Self {
        self.components.tracker = Some(tracker);
        self
    }

    /// Gives the change tracker this long after the deadline, if that is more than its usual three seconds.
    pub fn time_after_deadline(mut self, time: std::time::Duration) -> Self {
        self.components.time_after_deadline = time;
        self
    }

    /// Sets the working tree, whose processes are ended before the final checks and at the end of a turn.
    pub fn working_tree(mut self, tree: Arc<dyn WorkingTree>) -> Self {
        self.components.tree = Some(tree);
        self
    }

    /// Calls `review` with each turn's end. It can fail the turn by returning another end and an error message.
    pub fn review_end(mut self, review: impl Fn(&End) -> Option<(End, String)> + Send + Sync + 'static) -> Self {
        self.components.review = Some(Box::new(review));
        self
    }

    /// Adds a source of attachments.
    pub fn attachments(mut self, source: Arc<dyn AttachmentSource>) -> Self {
        self.components.attachments.push(source);
        self
    }

    /// Adds a source of attachments that is asked once a turn, and whose attachments come before the prompt.
    pub fn preamble(mut self, source: Arc<dyn AttachmentSource>) -> Self {
        self.components.preambles.push(source);
        self
    }

    /// Names a folder of throwaway files. Changes to them are not reported, and do not count as work.
    pub fn scratch_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.components.scratch_folder = Some(folder.into());
        self
    }

    /// Adds a prompt expander. Expanders run in order, until one replaces the text.
    pub fn expander(mut self, expander: Arc<dyn PromptExpander>) -> Self {
        self.components.expanders.push(expander);
        self
    }

    /// Sets the values to mask in everything that enters history or an event.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.components.secrets = secrets;
        self
    }

    /// Sets the trace that the commands and servers of tools, hooks and checks are told to join.
    pub fn trace(mut self, trace: TraceContext) -> Self {
        self.components.trace = Some(trace);
        self
    }

    /// Tells the engine of the budget that its model enforces, so that it warns the model and keeps money for a report.
    /// `left` gives what this conversation may still spend.
    pub fn budget(mut self, left: impl Fn() -> Money + Send + Sync + 'static) -> Self {
        self.components.money_left = Some(Box::new(left));
        self
    }

    /// Sets the time at which the running turn ends. Later turns end at once. Slow work is stopped
    /// [a little earlier](crate::machine::time_for_report), so that the model can report on it.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.components.deadline = Some(deadline);
        self
    }

    /// Gives each turn these attempts. After one fails, the change tracker takes its change back, and the next starts
    /// from the prompt. They share the time to the deadline, and the budget if one is given.
    pub fn attempts(mut self, attempts: Attempts, budget: Option<Arc<dyn BudgetShare>>) -> Self {
        self.components.attempts = Some(crate::driver::AttemptPlan { attempts, budget, deadline: None });
        self
    }

    /// Sets whether each event of the model's stream is reported.
    pub fn partial_events(mut self, wanted: bool) -> Self {
        self.components.partial_events = wanted;
        self
    }

    /// Has this model summarise each batch of tool calls in one line.
    pub fn tool_summaries(mut self, model: impl Into<String>) -> Self {
        self.components.summary_model = Some(model.into());
        self
    }

    /// Makes the conversation a subagent's, which changes the hooks that run.
    pub fn subagent(mut self, identity: SubagentIdentity) -> Self {
        self.components.subagent = Some(identity);
        self
    }

    /// Sets the session's id, which is random by default.
    pub fn session_id(mut self, id: Id) -> Self {
        self.session_id = id;
        self
    }

    /// Continues from this history, with its work state and its cost.
    pub fn resume(mut self, history: History) -> Self {
        self.history = history;
        self.start_source = SessionStartSource::Resume;
        self
    }

    /// As [`resume`](Self::resume), for a copy of another session.
    pub fn fork(self, history: History) -> Self {
        Self { start_source: SessionStartSource::Fork, ..self.resume(history) }
    }

    /// Adds a notice for the user, which is reported when the first turn begins.
    pub fn notice(mut self, text: impl Into<String>) -> Self {
        self.components.notices.push(text.into());
        self
    }

    /// Builds the engine. Nothing is read, started or sent before its first turn.
    pub fn build(self) -> QueryEngine {
        let Self { model, mut components, settings, catalog, session_id, history, start_source } = self;
        let policy = components.executor.as_ref().and_then(|executor| executor.policy());
        components.attempts.iter_mut().for_each(|plan| plan.deadline = components.deadline);
        if let Some(meter) = &components.meter {
            meter.restore(history.cost());
        }
        let mut machine = Machine::new(settings, catalog.unwrap_or_default(), session_id, history, Id::random());
        (machine.compactor, machine.secrets) = (components.compactor.clone(), components.secrets.clone());
        (machine.stop_checks, machine.final_checks) = (components.stop_checks.len(), components.final_checks.len());
        machine.is_subagent = components.subagent.is_some();
        let (events, receiver) = EventSender::channel();
        QueryEngine::new(Driver::new(model, components, machine, Handle::new(policy), events, start_source), receiver)
    }
}
