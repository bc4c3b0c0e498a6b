//! The loop's decisions, as a state machine without I/O.
//!
//! A driver gives [`Machine::step`] an [`Input`], stores the records of the [`Step`], reports its events, performs its
//! [`Action`] and passes the outcome as the next input. Time and ids are inputs too, so the same inputs give the same
//! steps. The [crate's front page](crate#the-state-machine) has a whole driver.

mod allowance;
mod api_error;
pub(crate) mod attempts;
mod budget;
mod checks;
mod compaction;
mod ending;
mod forecast;
mod limits;
mod non_answer;
mod output_limit;
mod progress_report;
mod protocol;
mod reply;
mod resume;
mod runaway;
mod stats;
mod stop;
mod token_budget;
mod tools;
mod turn_state;

use std::{collections::HashMap, sync::Arc};

use agent_core::{
    Catalog, Compactor, CostReport, End, Entry, Event, EventKind, History, Id, ItemKind, Message, ModelFacts, Record,
    Request, RequestInfo, Secrets, StateChange, Timestamp, TurnResult, UserEntry, context::TurnOverrides,
    event::RoundReason, model::TaskBudget,
};
pub use allowance::{Allowance, Allowances, time_for_report};
use api_error::end_for_error;
pub use ending::{EarlyEnd, TurnReport};
use limits::Limit;
pub use protocol::{Action, Check, Halt, Input, NewEntry, Step};
pub use stats::TurnStats;
use turn_state::{Phase, TurnState};

use crate::Settings;

/// One conversation's state, and every decision about what happens next in it.
#[derive(derive_more::Debug)]
#[debug("Machine({session_id})")]
pub struct Machine {
    /// The model's parameters and the turn's limits. A change takes effect with the next request.
    pub settings: Settings,
    /// Decides when history is compacted; the machine calls only [`Compactor::should_compact`]. Without one it never is.
    pub compactor: Option<Arc<dyn Compactor>>,
    /// The values to mask in prompts, notes and a turn's record. The driver masks tool results and events.
    pub secrets: Secrets,
    /// How many checks the driver can run as [`Check::BeforeHooks`].
    pub stop_checks: usize,
    /// How many checks the driver can run as [`Check::Final`]. A turn succeeds only once all have passed.
    pub final_checks: usize,
    /// Whether this is a subagent's conversation, whose cost, denials and turn ends its parent accounts for.
    pub is_subagent: bool,
    /// The time and the money that are left.
    pub allowances: Allowances,
    catalog: Arc<Catalog>,
    session_id: Id,
    history: History,
    /// The context windows that the API has reported in errors, by model.
    reported_windows: HashMap<String, u64>,
    /// Whether a reply has been cut, after which every request asks for the model's maximum.
    output_limit_raised: bool,
    turn: TurnState,
    /// The current turn's result, as far as it is known.
    result: TurnResult,
    last_id: Id,
    now: Timestamp,
    records: Vec<Record>,
    events: Vec<Event>,
}

impl Machine {
    /// A machine that continues `history`. It derives its ids from `seed`, which should be random outside tests.
    pub fn new(settings: Settings, catalog: Arc<Catalog>, session_id: Id, history: History, seed: Id) -> Self {
        Self {
            settings,
            catalog,
            compactor: None,
            secrets: Secrets::default(),
            stop_checks: 0,
            final_checks: 0,
            is_subagent: false,
            allowances: Allowances::default(),
            session_id,
            history,
            reported_windows: HashMap::new(),
            output_limit_raised: false,
            turn: TurnState::default(),
            result: TurnResult::new(session_id, End::Completed),
            last_id: seed,
            now: Timestamp::UNIX_EPOCH,
            records: Vec::new(),
            events: Vec::new(),
        }
    }

    /// The conversation so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The session's id.
    pub fn session_id(&self) -> Id {
        self.session_id
    }

    /// Forgets the conversation, and continues as the session with this id.
    pub fn start_over(&mut self, session_id: Id) {
        self.session_id = session_id;
        self.history = History::default();
    }

    /// The id of the model that gets the next request.
    pub fn model(&self) -> &str {
        self.catalog.resolve(self.turn.model.as_ref().unwrap_or(&self.settings.model))
    }

    /// The limits and prices of that model.
    pub(crate) fn facts(&self) -> Arc<ModelFacts> {
        self.catalog.facts(self.model())
    }

    /// Decides what happens next. `input` must begin a turn, or answer the action of the previous step.
    pub fn step(&mut self, input: Input, now: Timestamp) -> Step {
        self.now = now;
        let action = match input {
            Input::Begin { entries, overrides } if self.open_question().is_some() => {
                self.resume_open_call(entries, &overrides)
            }
            Input::Begin { entries, overrides } => {
                self.begin(entries, overrides);
                self.collect_attachments(None)
            }
            Input::Store(entries) => {
                self.begin(entries, TurnOverrides::default());
                self.run_final_checks()
            }
            Input::BeginCompaction { entries, focus } => {
                self.begin(entries, TurnOverrides::default());
                self.compact_on_request(focus)
            }
            Input::EndEarly(early) => self.end_early(early),
            Input::Attachments(entries) => {
                self.add(entries);
                if self.turn.compaction.is_manual {
                    self.run_final_checks()
                } else if std::mem::take(&mut self.turn.compaction.just_compacted) && self.fits_window() {
                    self.call_model()
                } else {
                    self.next_round(self.turn.reason)
                }
            }
            Input::Compacted(outcome) => self.on_compacted(outcome),
            Input::Replied { outcome, fell_back_to } => {
                self.turn.model = fell_back_to.or(self.turn.model.take());
                match outcome {
                    Ok(reply) => self.on_reply(*reply),
                    Err(error) => self.on_api_error(error),
                }
            }
            Input::ReplyStopped(arrived) => self.on_reply_stopped(arrived.map(|reply| *reply)),
            Input::ToolFinished(outcome) => self.on_tool_finished(*outcome),
            Input::Checked(outcome) => self.on_checked(outcome),
            Input::StopHooksRan { objection, stop } => self.on_stop_hooks(objection, stop),
            Input::ProcessesStopped => self.next_stage(),
            Input::CleanedUp(report) => self.on_cleaned_up(*report),
            Input::JournalSynced(outcome) => self.on_synced(outcome),
            Input::Halt(cause) => self.halt(cause),
        };
        Step { records: std::mem::take(&mut self.records), events: std::mem::take(&mut self.events), action }
    }

    /// Records the cost totals between steps, unless this is a subagent. The driver stores the returned records.
    pub fn record_cost(&mut self, cost: CostReport, now: Timestamp) -> Vec<Record> {
        if self.is_subagent { Vec::new() } else { self.record_between_steps(Entry::Cost(cost), now) }
    }

    /// Records a change to the work state between steps. The driver stores the returned records.
    pub fn record_state(&mut self, change: StateChange, now: Timestamp) -> Vec<Record> {
        self.record_between_steps(Entry::State(vec![change]), now)
    }

    fn record_between_steps(&mut self, entry: Entry, now: Timestamp) -> Vec<Record> {
        self.now = now;
        self.record(entry);
        std::mem::take(&mut self.records)
    }

    /// The request that would be sent now.
    pub fn request(&self) -> Request {
        self.request_for(&self.history)
    }

    pub(crate) fn request_for(&self, history: &History) -> Request {
        let mut request = history.request(self.model());
        request.max_tokens = self.max_tokens();
        request.thinking = self.settings.thinking;
        request.thinking_display.clone_from(&self.settings.thinking_display);
        request.effort = self.turn.effort.or(self.settings.effort);
        // The server counts what it sees, so it must be told of what compaction has hidden from it.
        let dropped = history.tokens_dropped();
        let budget = |total: u64| TaskBudget::new(total, (dropped > 0).then(|| total.saturating_sub(dropped)));
        request.task_budget = self.settings.task_budget.map(budget);
        request
    }

    fn start_turn(&mut self) {
        self.turn = TurnState { started: self.now, ..TurnState::default() };
        self.result = TurnResult::new(self.session_id, End::Completed);
    }

    fn begin(&mut self, entries: Vec<NewEntry>, overrides: TurnOverrides) {
        self.start_turn();
        self.turn.apply(&overrides);
        self.close_calls_before(None);
        self.add(entries);
    }

    fn add(&mut self, entries: Vec<NewEntry>) {
        for NewEntry { id, entry } in entries {
            let id = id.unwrap_or_else(|| self.next_id());
            let entry = self.masked(entry);
            if let Entry::User(user) = &entry {
                if user.kind == ItemKind::Prompt {
                    self.result.prompt_ids.push(id);
                }
                self.events.push(Event::new(id, self.now, EventKind::Message(user.clone())));
            }
            self.record_as(id, entry);
        }
    }

    pub(crate) fn masked(&self, entry: Entry) -> Entry {
        let Entry::User(mut user) = entry else { return entry };
        let mut content = user.message.content().to_vec();
        self.secrets.mask_blocks(&mut content);
        user.message = Message::new(user.message.role(), content);
        Entry::User(user)
    }

    fn note(&mut self, text: impl Into<String>) {
        self.add(vec![UserEntry::note(text).into()]);
    }

    fn collect_attachments(&mut self, reason: Option<RoundReason>) -> Action {
        self.turn.reason = reason;
        Action::CollectAttachments
    }

    fn next_round(&mut self, reason: Option<RoundReason>) -> Action {
        self.turn.reason = reason;
        self.turn.phase = Phase::Model;
        self.fail_if_out_of_rounds()
            .or_else(|| self.compact_if_due())
            .or_else(|| self.compact_if_money_is_short())
            .unwrap_or_else(|| self.call_model())
    }

    fn has_rounds_left(&self) -> bool {
        self.settings.max_rounds.is_none_or(|limit| self.result.rounds < limit)
    }

    fn fail_if_out_of_rounds(&mut self) -> Option<Action> {
        self.fail_if_reported().or_else(|| (!self.has_rounds_left()).then(|| self.fail_at(Limit::Rounds)))
    }

    fn call_model(&mut self) -> Action {
        if let Some(failure) = self.apply_limits() {
            return failure;
        }
        self.turn.has_called_model = true;
        let mut request = self.request();
        request.max_tokens = request.max_tokens.min(self.turn.limits.max_tokens.unwrap_or(u64::MAX));
        let mut info = RequestInfo::new(self.model().to_owned(), self.turn.reason);
        info.max_tokens = Some(request.max_tokens);
        self.emit(EventKind::RequestStarted(info));
        Action::CallModel(request)
    }

    fn halt(&mut self, cause: Halt) -> Action {
        if cause != Halt::Suspended {
            self.cancel_open_calls();
            self.add_deferred();
        }
        let (end, error) = cause.end_and_error(self.turn.phase == Phase::Tools);
        self.fail(end, error)
    }

    fn next_id(&mut self) -> Id {
        self.last_id = self.last_id.successor();
        self.last_id
    }

    fn record(&mut self, entry: Entry) -> Id {
        let id = self.next_id();
        self.record_as(id, entry);
        id
    }

    fn record_as(&mut self, id: Id, entry: Entry) {
        let record = Record::new(id, self.now, entry);
        self.history.apply(&record);
        self.records.push(record);
    }

    /// Records an entry, and reports it under the same id.
    fn record_and_emit(&mut self, entry: Entry, kind: EventKind) {
        let id = self.record(entry);
        self.events.push(Event::new(id, self.now, kind));
    }

    fn emit(&mut self, kind: EventKind) {
        let id = self.next_id();
        self.events.push(Event::new(id, self.now, kind));
    }
}
