//! The loop's decisions, with no I/O.
//!
//! A driver gives [`Machine::step`] an [`Input`], stores the records of the [`Step`], reports its events, performs its
//! [`Action`] and comes back with what came of it. Time and ids are inputs, so the same inputs give the same steps.

mod checks;
mod compaction;
mod ending;
mod failure;
mod non_answer;
mod output_limit;
mod protocol;
mod reopen;
mod reply;
mod runaway;
mod stop;
#[cfg(test)]
mod tests;
mod token_budget;
mod tools;
mod turn_state;

use std::{collections::HashMap, sync::Arc};

use agent_core::{
    Catalog, Compactor, CostReport, End, Entry, Event, EventKind, History, Id, ItemKind, Message, Record, Request,
    RequestInfo, Secrets, StateChange, Timestamp, UserEntry, context::TurnOverrides, event::RoundReason,
    model::TaskBudget,
};
pub(crate) use checks::CheckCounts;
pub(crate) use ending::{Early, TurnFacts};
use failure::explain_failure;
use protocol::Step;
pub(crate) use protocol::{Action, Addition, Check, Halt, Input};
use turn_state::{Phase, TurnState};

use crate::Settings;

/// One conversation's state and every decision about it.
pub(crate) struct Machine {
    /// What the next request asks for. A change takes effect with that request.
    pub settings: Settings,
    catalog: Arc<Catalog>,
    compactor: Option<Arc<dyn Compactor>>,
    secrets: Secrets,
    checks: CheckCounts,
    is_subagent: bool,
    session_id: Id,
    history: History,
    /// Windows that the API has named in an error, by model.
    reported_windows: HashMap<String, u64>,
    turn: TurnState,
    last_id: Id,
    now: Timestamp,
    records: Vec<Record>,
    events: Vec<Event>,
}

impl Machine {
    /// A machine that goes on from `history`. Its ids follow `seed`, which should be random outside tests.
    pub(crate) fn new(settings: Settings, catalog: Arc<Catalog>, session_id: Id, history: History, seed: Id) -> Self {
        Self {
            settings,
            catalog,
            compactor: None,
            secrets: Secrets::default(),
            checks: CheckCounts::default(),
            is_subagent: false,
            session_id,
            history,
            reported_windows: HashMap::new(),
            turn: TurnState::new(session_id),
            last_id: seed,
            now: Timestamp::UNIX_EPOCH,
            records: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Asks this compactor when history is due to shrink. Without one it never does.
    pub(crate) fn with_compactor(mut self, compactor: Option<Arc<dyn Compactor>>) -> Self {
        self.compactor = compactor;
        self
    }

    /// Masks these in the prompts and notes that it records.
    pub(crate) fn with_secrets(mut self, secrets: Secrets) -> Self {
        self.secrets = secrets;
        self
    }

    /// Lets a turn succeed only once so many checks have passed.
    pub(crate) fn with_checks(mut self, checks: CheckCounts) -> Self {
        self.checks = checks;
        self
    }

    /// A subagent's turn ends, cost and denials are on its parent's record.
    pub(crate) fn for_subagent(mut self, is_subagent: bool) -> Self {
        self.is_subagent = is_subagent;
        self
    }

    /// The conversation so far.
    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// The session.
    pub(crate) fn session_id(&self) -> Id {
        self.session_id
    }

    /// Forgets the conversation, and goes on as another session.
    pub(crate) fn start_over(&mut self, session_id: Id) {
        self.session_id = session_id;
        self.history = History::default();
    }

    /// The model that the next request asks for.
    pub(crate) fn model(&self) -> &str {
        self.catalog.resolve(self.turn.model.as_ref().unwrap_or(&self.settings.model))
    }

    /// Takes what came of the last action, and decides what happens next.
    pub(crate) fn step(&mut self, input: Input, now: Timestamp) -> Step {
        self.now = now;
        let action = match input {
            Input::Begin { additions, overrides } if self.open_question().is_some() => {
                self.reopen(additions, &overrides)
            }
            Input::Begin { additions, overrides } => {
                self.begin(additions, overrides);
                self.gather(None)
            }
            Input::Store(additions) => {
                self.begin(additions, TurnOverrides::default());
                self.finish_without_task()
            }
            Input::Compact { additions, focus } => {
                self.begin(additions, TurnOverrides::default());
                self.compact_on_request(focus)
            }
            Input::Early(early) => self.end_early(early),
            Input::Gathered(additions) => {
                self.add(additions);
                if self.turn.shrinking.is_whole_turn {
                    self.finish_without_task()
                } else if std::mem::take(&mut self.turn.shrinking.just_rewritten) && self.fits_window() {
                    self.call_model()
                } else {
                    self.next_round(self.turn.reason)
                }
            }
            Input::Shrunk(outcome) => self.on_shrunk(outcome),
            Input::Replied { outcome, fell_back_to } => {
                self.turn.model = fell_back_to.or(self.turn.model.take());
                match outcome {
                    Ok(reply) => self.on_reply(*reply),
                    Err(error) => self.on_failure(error),
                }
            }
            Input::ToolFinished(outcome) => self.on_tool_finished(*outcome),
            Input::Checked(verdict) => self.on_checked(verdict),
            Input::StopHooksRan { objection, stop } => self.on_stop_hooks(objection, stop),
            Input::ProcessesStopped => self.next_stage(),
            Input::Concluded(facts) => self.on_concluded(*facts),
            Input::Synced(outcome) => self.on_synced(outcome),
            Input::Halt(cause) => self.halt(cause),
        };
        Step { records: std::mem::take(&mut self.records), events: std::mem::take(&mut self.events), action }
    }

    /// Puts the meter's totals on record between steps, unless this is a subagent.
    pub(crate) fn record_cost(&mut self, cost: CostReport, now: Timestamp) -> Vec<Record> {
        if self.is_subagent { Vec::new() } else { self.record_between_steps(Entry::Cost(cost), now) }
    }

    /// Puts a change on record between steps.
    pub(crate) fn record_state(&mut self, change: StateChange, now: Timestamp) -> Vec<Record> {
        self.record_between_steps(Entry::State(vec![change]), now)
    }

    fn record_between_steps(&mut self, entry: Entry, now: Timestamp) -> Vec<Record> {
        self.now = now;
        self.record(entry);
        std::mem::take(&mut self.records)
    }

    /// The request that would be sent now.
    pub(crate) fn request(&self) -> Request {
        self.request_on(&self.history)
    }

    pub(crate) fn request_on(&self, history: &History) -> Request {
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
        self.turn = TurnState { started: self.now, ..TurnState::new(self.session_id) };
    }

    fn begin(&mut self, additions: Vec<Addition>, overrides: TurnOverrides) {
        self.start_turn();
        self.turn.apply(&overrides);
        self.close_calls_before(None);
        self.add(additions);
    }

    fn add(&mut self, additions: Vec<Addition>) {
        for Addition { id, entry } in additions {
            let id = id.unwrap_or_else(|| self.next_id());
            let entry = self.masked(entry);
            if let Entry::User(user) = &entry {
                if user.kind == ItemKind::Prompt {
                    self.turn.result.prompt_ids.push(id);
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

    fn gather(&mut self, reason: Option<RoundReason>) -> Action {
        self.turn.reason = reason;
        Action::Gather
    }

    fn next_round(&mut self, reason: Option<RoundReason>) -> Action {
        self.turn.reason = reason;
        self.turn.phase = Phase::Model;
        self.fail_if_out_of_rounds().or_else(|| self.shrink_if_due()).unwrap_or_else(|| self.call_model())
    }

    fn has_rounds_left(&self) -> bool {
        self.settings.max_rounds.is_none_or(|limit| self.turn.result.rounds < limit)
    }

    fn fail_if_out_of_rounds(&mut self) -> Option<Action> {
        let rounds = self.turn.result.rounds;
        (!self.has_rounds_left()).then(|| self.fail(End::MaxRounds, format!("Reached the limit of {rounds} turns.")))
    }

    fn call_model(&mut self) -> Action {
        self.turn.has_called_model = true;
        self.emit(EventKind::RequestStarted(RequestInfo::new(self.model().to_owned(), self.turn.reason)));
        Action::CallModel(self.request())
    }

    fn halt(&mut self, cause: Halt) -> Action {
        if cause != Halt::Suspended {
            self.cancel_open_calls();
            self.add_deferred();
        }
        let (end, error) = cause.explained(self.turn.phase == Phase::Tools);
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
