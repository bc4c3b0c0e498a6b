//! Runs a turn as several attempts, each a turn of the machine, and joins their results into one.
//!
//! Between two attempts the order is fixed, so that a kill at any point leaves a session that can go on: the patch is
//! kept, the failure is recorded, the change is taken back, that is recorded, and only then the next attempt starts.

use std::sync::Arc;

use agent_core::{
    Attachment, CancellationToken, End, EndClass, Entry, ItemKind, Scope, StateChange, Timestamp, TurnResult,
    attempts::{AttemptChange, AttemptResult, AttemptStart, AttemptState, Attempts, BudgetShare},
    context::TurnOverrides,
    turn::ChangeTracker,
};
use tokio::{sync::Notify, time::Instant};

use super::{ActiveTurn, Driver};
use crate::{
    Prompt,
    machine::{
        EarlyEnd, Halt, Input, NewEntry,
        attempts::{is_own_failure, note_after},
    },
};

/// The attempts that each turn may take.
#[derive(Clone)]
pub(crate) struct AttemptPlan {
    pub attempts: Attempts,
    pub budget: Option<Arc<dyn BudgetShare>>,
    /// The deadline of all attempts together. The components hold that of the running one.
    pub deadline: Option<std::time::Instant>,
}

/// What the running turn remembers from one attempt to the next.
#[derive(Default)]
pub(super) struct AttemptProgress {
    /// The model, effort and tool rules that the prompt chose, once the prompt has been accepted.
    overrides: Option<TurnOverrides>,
    /// The state in which the running attempt began. History forgets it on success.
    begun: Option<AttemptState>,
    /// Why the last attempt's change could not be taken back.
    refusal: Option<String>,
}

impl AttemptPlan {
    fn count(&self) -> usize {
        self.attempts.models().len()
    }

    /// The number of the attempt that runs next.
    fn next_number(&self, state: &AttemptState) -> usize {
        let is_over = state.pending_failure().is_some() && state.number() < self.count();
        (state.number() + usize::from(is_over)).max(1)
    }

    /// Whether the end leaves a further attempt something to do, and the means to do it.
    fn may_follow(&self, end: &End) -> bool {
        match end {
            End::BudgetExhausted => self.budget.as_ref().is_some_and(|budget| budget.holds_money_back()),
            End::Timeout => self.deadline.is_some_and(|deadline| Instant::now() < deadline.into()),
            end => is_own_failure(end),
        }
    }
}

impl Driver {
    pub(crate) async fn run_attempts(
        &mut self,
        mut prompt: Prompt,
        cancel: CancellationToken,
        subagents_ended: Arc<Notify>,
    ) -> TurnResult {
        let Some(plan) = self.components.attempts.clone() else {
            return self.run_turn(prompt, cancel, subagents_ended).await;
        };
        self.attempt = AttemptProgress::default();
        let mut earlier: Option<TurnResult> = None;
        loop {
            let number = plan.next_number(self.attempt_state());
            self.allot_model_and_money(&plan, number);
            self.allot_time(&plan, number);
            let token = self.attempt_token(&cancel);
            let result = self.run_turn(std::mem::take(&mut prompt), token, subagents_ended.clone()).await;
            if let Some((why, earlier)) = self.attempt.refusal.take().zip(earlier.as_ref()) {
                self.events.notice(format!("No further attempt is made. {why}")).await;
                return earlier.clone();
            }
            let mut result = joined(earlier, result);
            if !self.end_attempt(&plan, &mut result).await {
                return result;
            }
            earlier = Some(result);
        }
    }

    /// Lists the attempts in the result, and keeps a failed one's patch. Returns whether another follows.
    async fn end_attempt(&mut self, plan: &AttemptPlan, result: &mut TurnResult) -> bool {
        let Some(AttemptState { current: Some(start), failed, .. }) = self.attempt.begun.take() else {
            result.attempts.clone_from(&self.attempt_state().failed);
            return false;
        };
        let mut outcome = AttemptResult::default();
        (outcome.model, outcome.reason) = (start.model, result.end.name().to_owned());
        outcome.error = result.error.as_ref().map(|error| self.secrets().mask(error).into_owned());
        outcome.cost = result.cost.total().zip(start.cost_before).map(|(after, before)| after - before);
        let mut goes_on = plan.may_follow(&result.end);
        if let Some(tracker) = self.components.tracker.clone().filter(|_| goes_on) {
            match tracker.keep_attempt(start.number, &self.scope(CancellationToken::new())).await {
                Ok(patch) => outcome.patch = patch.map(|file| file.display().to_string()),
                Err(error) => {
                    self.events.notice(format!("No further attempt is made. {error}")).await;
                    goes_on = false;
                }
            }
        }
        result.attempts = failed.into_iter().chain([outcome.clone()]).collect();
        if !goes_on || start.number >= plan.count() {
            return false;
        }
        let (number, count, AttemptResult { model, reason, patch, .. }) = (start.number, plan.count(), &outcome);
        let kept = patch.as_ref().map(|file| format!(" Its patch is {file}.")).unwrap_or_default();
        self.events.notice(format!("Attempt {number} of {count}, with {model}, ended as {reason}.{kept}")).await;
        let records = self.machine.record_state(StateChange::Attempt(AttemptChange::Failed(outcome)), Timestamp::now());
        // Records that the journal refuses are kept, and nothing is taken back until it has them.
        let _ = self.commit(records).await;
        true
    }

    /// The machine's first input for a turn, or for one of its attempts.
    pub(super) async fn submit_attempt(&mut self, prompt: Prompt, turn: &mut ActiveTurn) -> Input {
        let Some(plan) = self.components.attempts.clone() else { return self.submit(prompt, turn).await };
        let scope = self.scope(turn.cancel.clone());
        let entries = if self.attempt.overrides.is_some() {
            self.follow_attempt(&scope).await
        } else {
            match self.submit(prompt, turn).await {
                Input::Begin { entries, overrides } => {
                    self.attempt.overrides = Some(overrides);
                    self.enter_attempts(&plan, entries, &scope).await
                }
                other => return other,
            }
        };
        match entries {
            Ok(entries) => Input::Begin { entries, overrides: self.attempt.overrides.clone().unwrap_or_default() },
            Err(early) => Input::EndEarly(early),
        }
    }

    /// Begins the first attempt, or resumes where an earlier turn stood. `entries` are the prompt and its preamble.
    async fn enter_attempts(
        &mut self,
        plan: &AttemptPlan,
        mut entries: Vec<NewEntry>,
        scope: &Scope,
    ) -> Result<Vec<NewEntry>, EarlyEnd> {
        let mut state = self.attempt_state().clone();
        if state.current.is_some() && plan.next_number(&state) > state.number() {
            match self.take_back(scope).await? {
                Ok(()) => {
                    // The preamble was made for the failed attempt's history.
                    entries.retain(|new| matches!(&new.entry, Entry::User(user) if user.kind == ItemKind::Prompt));
                    return self.start_next_attempt(entries, scope).await;
                }
                Err(why) => {
                    self.events.notice(format!("Attempt {} goes on. {why}", state.number())).await;
                    self.allot_model_and_money(plan, state.number());
                }
            }
        }
        let is_new = state.current.is_none();
        self.tracker()?.begin_attempt(is_new, scope).await.map_err(|error| EarlyEnd::TrackingFailed(error.into()))?;
        if is_new {
            // The tracker's mark is stored before the attempt that relies on it.
            self.commit(Vec::new()).await.map_err(journal_failed)?;
        }
        let mut start = state.current.take().unwrap_or_else(|| self.new_start(1));
        self.machine.model().clone_into(&mut start.model);
        state.failed.truncate(start.number.saturating_sub(1));
        entries.push(started(&start));
        state.current = Some(start);
        self.attempt.begun = Some(state);
        Ok(entries)
    }

    /// Begins the attempt after one that failed in this turn.
    async fn follow_attempt(&mut self, scope: &Scope) -> Result<Vec<NewEntry>, EarlyEnd> {
        self.begin_tracking(scope).await.map_err(EarlyEnd::TrackingFailed)?;
        if let Err(why) = self.take_back(scope).await? {
            self.attempt.refusal = Some(why.clone());
            return Err(EarlyEnd::TrackingFailed(why));
        }
        let overrides = self.attempt.overrides.clone().unwrap_or_default();
        self.add_turn_rules(&overrides).map_err(EarlyEnd::Rejected)?;
        self.start_next_attempt(Vec::new(), scope).await
    }

    /// The inner error says why the tracker left the tree as it was.
    async fn take_back(&mut self, scope: &Scope) -> Result<Result<(), String>, EarlyEnd> {
        self.sync().await.map_err(journal_failed)?;
        if scope.cancel.is_cancelled() {
            return Err(EarlyEnd::Halted(self.halt_cause()));
        }
        let taken_back = self.tracker()?.take_back(scope).await.map_err(String::from);
        self.commit(Vec::new()).await.map_err(journal_failed)?;
        Ok(taken_back)
    }

    async fn start_next_attempt(&mut self, prompts: Vec<NewEntry>, scope: &Scope) -> Result<Vec<NewEntry>, EarlyEnd> {
        self.tracker()?.begin_attempt(true, scope).await.map_err(|error| EarlyEnd::TrackingFailed(error.into()))?;
        let state = self.attempt_state();
        let note = state.pending_failure().map(|failure| Attachment::rules(note_after(failure)).into());
        let start = started(&self.new_start(state.number() + 1));
        let records =
            self.machine.record_entries(prompts.into_iter().chain([start]).chain(note).collect(), Timestamp::now());
        self.attempt.begun = Some(self.attempt_state().clone());
        self.commit(records).await.map_err(journal_failed)?;

        let preamble = async {
            let (_, mut entries) = self.turn_preamble(scope).await;
            entries.extend(self.begin_checks(scope).await.map_err(EarlyEnd::CheckFailed)?);
            Ok(entries)
        };
        let entries = scope.cancel.run_until_cancelled(preamble).await;
        entries.unwrap_or_else(|| Err(EarlyEnd::Halted(self.halt_cause())))
    }

    fn new_start(&self, number: usize) -> AttemptStart {
        let mut start = AttemptStart::default();
        (start.number, start.model, start.cost_before) = (number, self.machine.model().to_owned(), self.cost().total());
        start
    }

    fn allot_model_and_money(&mut self, plan: &AttemptPlan, number: usize) {
        if let Some(Some(model)) = plan.attempts.models().get(number.min(plan.count()) - 1) {
            self.machine.settings.model.clone_from(model);
        }
        if let Some(budget) = &plan.budget {
            budget.allow(self.machine.budget_fraction(&plan.attempts, number));
        }
    }

    /// The attempts that are left share the time that is left equally.
    fn allot_time(&mut self, plan: &AttemptPlan, number: usize) {
        let (now, left) = (Instant::now().into_std(), plan.count().saturating_sub(number) as u32 + 1);
        self.components.deadline = plan.deadline.map(|end| end.min(now + end.saturating_duration_since(now) / left));
    }

    /// A failed attempt cancels its own token, so each needs a new one, which an earlier interrupt must still reach.
    fn attempt_token(&self, turn: &CancellationToken) -> CancellationToken {
        let mut steering = self.handle.steering();
        steering.turn = turn.child_token();
        if steering.was_interrupted {
            steering.turn.cancel();
        }
        steering.turn.clone()
    }

    fn attempt_state(&self) -> &AttemptState {
        &self.machine.history().state().attempts
    }

    fn tracker(&self) -> Result<Arc<dyn ChangeTracker>, EarlyEnd> {
        let lacking = || EarlyEnd::TrackingFailed("Attempts need a change tracker.".to_owned());
        self.components.tracker.clone().ok_or_else(lacking)
    }
}

fn started(start: &AttemptStart) -> NewEntry {
    Entry::State(vec![StateChange::Attempt(AttemptChange::Started(start.clone()))]).into()
}

fn journal_failed(error: std::io::Error) -> EarlyEnd {
    EarlyEnd::Halted(Halt::JournalFailed(error.to_string()))
}

/// The later result, with the counts and lists of both.
fn joined(earlier: Option<TurnResult>, mut later: TurnResult) -> TurnResult {
    let Some(earlier) = earlier else { return later };
    if later.rounds == 0 && later.end.class() == EndClass::Limit {
        let cause = earlier.error.as_deref().unwrap_or(earlier.end.name());
        later.text = format!("The last attempt did no work. The one before it failed: {cause}");
    }
    later.rounds += earlier.rounds;
    later.duration += earlier.duration;
    later.api_time += earlier.api_time;
    later.tokens += earlier.tokens;
    later.denials.splice(..0, earlier.denials);
    later.checks.splice(..0, earlier.checks);
    later.prompt_ids.splice(..0, earlier.prompt_ids);
    later
}
