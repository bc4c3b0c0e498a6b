//! Reviews each part of a change in a conversation of its own, under one budget and one deadline.

use std::time::{Duration, Instant};

use agent_core::{CostReport, End, EndClass, Event, Id, TurnResult};
use agent_review::{Change, Review};
use agent_runtime::{Agent, Budget, Builder, Controls, Environment, Options, Prompt, SetupError, Shared};

use super::options;
use crate::{
    exit,
    shutdown::{Cause, Shutdown},
    stderr,
};

/// A model attends less to each line of a longer diff, however large its window is.
const MAX_PART_BYTES: u64 = 240_000;

pub(super) struct Reviewer<'a> {
    options: Options,
    focus: Option<String>,
    shutdown: &'a Shutdown,
    started: Instant,
    budget: Option<Budget>,
    shared: Shared,
}

impl<'a> Reviewer<'a> {
    pub(super) fn new(options: Options, focus: Option<String>, shutdown: &'a Shutdown) -> Result<Self, SetupError> {
        let budget = options.max_budget.map(Budget::new);
        let shared = Shared::default().budget(budget.clone());
        Ok(Self { options: options::for_review(options)?, focus, shutdown, started: Instant::now(), budget, shared })
    }

    /// Gives the review, and one result for all its conversations. An error means that nothing was spent.
    pub(super) async fn review<'c>(
        &self,
        change: &'c mut Change,
        mut show: impl AsyncFnMut(&Event, &Controls),
    ) -> Result<(Review<'c>, TurnResult), SetupError> {
        let session = self.options.session_id.unwrap_or_else(Id::random);
        let first = if change.is_empty() { None } else { Some(self.start(change, Some(session)).await?) };
        if let Some(may_read) = first.as_ref().and_then(|agent| agent.controls().read_filter()) {
            change.withhold(&*may_read);
        }
        let (mut review, mut total) = (Review::of(change), TurnResult::new(session, End::Completed));
        if let Some(first) = first.filter(|_| !change.is_empty()) {
            self.review_parts(first, change, &mut review, &mut total, &mut show).await?;
        }
        if let (true, Some(file)) = (total.is_success(), review.not_reviewed().first()) {
            (total.end, total.error) =
                (End::PromptTooLong, Some(format!("{} was not reviewed: {}", file.path, file.reason)));
        }
        review.add_cost(total.cost.total());
        total.duration = self.started.elapsed();
        Ok((review, total))
    }

    pub(super) fn exit_code(&self, result: &TurnResult) -> u8 {
        self.shutdown.cause().filter(|_| !result.is_success()).map_or_else(|| exit::of_result(result), Cause::exit_code)
    }

    async fn review_parts(
        &self,
        mut first: Agent,
        change: &Change,
        review: &mut Review<'_>,
        total: &mut TurnResult,
        show: &mut impl AsyncFnMut(&Event, &Controls),
    ) -> Result<(), SetupError> {
        let mut events = Vec::new();
        let usage = first.measure_context(|event| events.push(event)).await;
        for event in &events {
            show(event, &first.controls()).await;
        }
        // A token is about three bytes of code, so a part leaves two thirds of the window for reading files.
        let parts = change.parts(usage.window.min(MAX_PART_BYTES) as usize);
        if parts.len() > 1 && (self.options.record.is_some() || self.options.replay.is_some()) {
            let problem = format!("a recording holds one conversation, and this change needs {}", parts.len());
            return Err(SetupError::new("--record or --replay", problem));
        }

        let (mut first, mut stopped_by) = (Some(first), None::<String>);
        for part in &parts {
            if let Some(reason) = &stopped_by {
                review.add_failure(part, reason);
                continue;
            }
            let agent = match first.take() {
                Some(agent) => Ok(agent),
                None => self.start(change, None).await,
            };
            let mut result = match agent {
                Ok(agent) => self.ask(agent, part.prompt(self.focus.as_deref()), show).await,
                Err(error) => failure(total.session_id, End::PromptRejected, error.to_string()),
            };
            add_totals(total, &result);
            if result.is_success() {
                let Err(error) = review.add_answer(part, result.structured_output.take().unwrap_or_default()).await
                else {
                    continue;
                };
                result = failure(total.session_id, End::StructuredOutputExhausted, error.to_string());
            } else {
                let reason = result.error.clone().unwrap_or_else(|| result.end.name().to_owned());
                review.add_failure(part, &reason);
                stopped_by = stops_later_parts(&result.end).then_some(reason);
            }
            (total.end, total.error) = (result.end, result.error);
        }
        Ok(())
    }

    /// A conversation with the money and time that are left.
    async fn start(&self, change: &Change, session: Option<Id>) -> Result<Agent, SetupError> {
        let mut options = self.options.clone();
        options.session_id = session;
        options.name = options.name.filter(|_| session.is_some());
        options.max_budget = self.budget.as_ref().map(Budget::remaining);
        options.timeout =
            options.timeout.map(|it| it.saturating_sub(self.started.elapsed()).max(Duration::from_millis(1)));
        Builder::new(change.top(), Environment::of_process()).options(options).shared(self.shared.clone()).build().await
    }

    async fn ask(&self, mut agent: Agent, prompt: String, show: &mut impl AsyncFnMut(&Event, &Controls)) -> TurnResult {
        let (controls, mut prompt, mut is_interrupted) = (agent.controls(), Prompt::from(prompt), false);
        // Or `@file` in the diff would attach that file.
        prompt.verbatim = true;
        let mut turn = agent.submit_last(prompt);
        let mut result = loop {
            tokio::select! {
                event = turn.next_event() => {
                    let event = event.expect("a turn's last event is its result");
                    show(&event, &controls).await;
                    if let Some(result) = event.turn_result() {
                        break result.clone();
                    }
                }
                cause = self.shutdown.requested(), if !is_interrupted => {
                    is_interrupted = true;
                    // The engine enforces the time limit itself, and names it in the result.
                    if cause != Cause::Timeout {
                        controls.interrupt();
                    }
                }
            }
        };
        drop(turn);
        let mut events = Vec::new();
        if let Err(error) = agent.close(|event| events.push(event)).await {
            stderr::print(&format!("the session's final cost could not be saved: {error}"));
        }
        for event in &events {
            show(event, &controls).await;
        }
        result.error.iter_mut().for_each(|error| controls.secrets().mask_string(error));
        result
    }
}

fn failure(session: Id, end: End, error: String) -> TurnResult {
    let mut result = TurnResult::new(session, end);
    result.error = Some(error);
    result
}

/// Whether the next part would end the same way.
fn stops_later_parts(end: &End) -> bool {
    matches!(end, End::BudgetExhausted | End::Timeout | End::ApiError(_)) || end.class() == EndClass::Interrupted
}

fn add_totals(total: &mut TurnResult, part: &TurnResult) {
    total.rounds += part.rounds;
    total.api_time += part.api_time;
    total.tokens += part.tokens;
    total.denials.extend(part.denials.iter().cloned());
    add_cost(&mut total.cost, &part.cost);
}

fn add_cost(total: &mut CostReport, part: &CostReport) {
    total.api_time += part.api_time;
    for (model, more) in &part.models {
        let add = |sum: &mut agent_core::cost::ModelTotals| {
            sum.tokens += more.tokens;
            sum.cost = sum.cost.zip(more.cost).map(|(before, more)| before + more);
        };
        total.models.entry(model.clone()).and_modify(add).or_insert_with(|| more.clone());
    }
}
