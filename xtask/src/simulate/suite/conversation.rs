//! The user: starts a process, submits, interrupts or kills at any step, resumes, and checks what comes back.

use std::{sync::Arc, time::Duration};

use agent_api_client::{Fallback, FallbackModels, Retry};
use agent_compaction::Compaction;
use agent_core::{
    CancellationToken, CompactionReport, CostMeter, End, EndClass, Event, EventKind, History, Message, Model,
    ModelEvent, Money, RequestInfo, TurnResult,
};
use agent_cost_tracker::{Budget, Ledger, Metered, Share};
use agent_query_loop::{QueryEngine, Settings};
use tokio::time::{Instant, timeout};

use crate::{
    attempts,
    components::Tools,
    requests::{LAST_CALL, SIDE_QUESTION},
    setup::{FALLBACK, MODEL},
    world::{Counters, World, WorldState},
};

/// On the simulated clock, a turn that hangs reaches this time limit at once.
const FOR_EVER: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    Interrupt,
    /// Drops the turn, and keeps the engine.
    Drop,
    /// Leaves nothing but the journal.
    Kill,
}

/// One invocation, with its own limits.
struct Process {
    engine: QueryEngine,
    ledger: Ledger,
    restored: Money,
    budget: Option<Money>,
    deadline: Option<Instant>,
    max_rounds: Option<u32>,
}

pub(crate) fn play(seed: u64, traced: bool) -> Counters {
    // The retry's jitter draws on the thread's generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        let (world, started) = (World::new(seed, traced), Instant::now());
        timeout(FOR_EVER, run_conversation(&world)).await.expect("no turn hangs");
        let mut counters = std::mem::take(&mut world.state().counters);
        counters.add("simulated seconds", started.elapsed().as_secs());
        counters
    })
}

async fn run_conversation(world: &World) {
    let mut process = Process::start(world);
    let submits = world.state().rng.u32(1..=4);
    for _ in 0..submits {
        let prompt = world.state().prompt();
        let disruption = world.state().disruption();
        let result = process.submit(world, prompt, disruption).await;
        let was_killed = result.is_none() && disruption == Some(Disruption::Kill);
        if was_killed || world.state().disk.is_full || world.state().percent(30) {
            process.end(world);
            process = Process::start(world);
        }
    }
    process.end(world);

    // Whatever has happened, the session goes on once the faults stop, unless what must be kept fills the window.
    world.state().faults_off = true;
    let mut process = Process::start(world);
    let result = process.submit(world, "Finish.".to_owned(), None).await.expect("a result");
    process.end(world);
    let state = world.state();
    let pinned =
        state.disk.pinned.iter().map(Message::estimated_tokens).sum::<u64>() * state.setup.density.max(100) / 100;
    let is_crowded = result.end == End::PromptTooLong && pinned > state.setup.real_window / 2;
    assert!(result.is_success() || is_crowded, "the session cannot go on: {:?}", result.error);
}

impl WorldState {
    fn prompt(&mut self) -> String {
        match self.rng.u32(..100) {
            0..8 if !self.disk.records.is_empty() => "/compact".to_owned(),
            8..10 => format!("/btw {SIDE_QUESTION}"),
            10..13 => self.text_within(1.2),
            _ => self.text_within(0.05),
        }
    }

    fn disruption(&mut self) -> Option<Disruption> {
        self.percent(40).then(|| [Disruption::Interrupt, Disruption::Drop, Disruption::Kill][self.rng.usize(..3)])
    }

    fn observe(&mut self, event: &Event) {
        match &event.kind {
            EventKind::CompactionEnded(CompactionReport { trigger, pre_tokens, post_tokens: Some(after), .. }) => {
                self.count(&format!("compaction: {trigger:?}"));
                self.trace(format_args!("  from {pre_tokens} to {after} tokens"));
            }
            EventKind::RequestStarted(RequestInfo { reason: Some(reason), .. }) => {
                self.count(&format!("round: {reason:?}"))
            }
            EventKind::Message(note) if note.message.text().contains(LAST_CALL) => {
                let text = note.message.text();
                let cause = ["was stopped", "time is almost", "budget is almost", "No turn"];
                let cause = cause.into_iter().find(|cause| text.contains(cause)).expect("a last call names its cause");
                self.work_was_stopped |= cause == "was stopped";
                self.count(&format!("last call: {cause}"));
            }
            EventKind::Notice(notice) if notice.starts_with("Attempt ") => self.work_was_stopped = false,
            EventKind::Model(ModelEvent::Retrying(_)) => self.count("retries"),
            EventKind::Model(ModelEvent::FellBack(_)) => self.count("fallbacks"),
            _ => {}
        }
    }
}

impl Process {
    fn start(world: &World) -> Self {
        let mut state = world.state();
        (state.disk.is_full, state.billed) = (false, Money::ZERO);
        let budget = state.percent(40).then(|| Money::from_dollars(3.0 * state.rng.f64().powi(2))).flatten();
        let deadline = state.percent(30).then(|| Instant::now() + Duration::from_secs(state.rng.u64(..40)));
        let mut settings = Settings::default();
        MODEL.clone_into(&mut settings.model);
        settings.max_rounds = state.percent(15).then(|| state.rng.u32(1..15));
        settings.token_budget = state.percent(5).then_some(3_000);
        let has_attempts = state.setup.has_attempts;
        let max_rounds = settings.max_rounds.map(|rounds| if has_attempts { rounds * attempts::COUNT } else { rounds });
        state.trace(format_args!("a process starts: budget {budget:?}, rounds {max_rounds:?}"));

        let (catalog, ledger) = (state.setup.catalog(), Ledger::default());
        let fallbacks = FallbackModels::new(catalog.clone(), state.percent(50).then_some(FALLBACK));
        let share = budget.map(|budget| Share::of(Budget::new(budget)));
        let account = share.as_ref().map(Share::budget);
        let metered = Metered::new(world.clone(), catalog.clone(), ledger.clone()).budget(account.clone());
        let retry = Retry::new(metered).max_retries(3).fallbacks(fallbacks.clone());
        let model: Arc<dyn Model> = Arc::new(Fallback::new(retry, fallbacks));
        let (part, history) = (Arc::new(world.clone()), History::from_iter(&state.disk.records));
        let restored = history.cost().total().expect("known prices");
        let automatic = state.setup.automatic_compaction || state.faults_off;
        drop(state);
        let mut engine = QueryEngine::builder(model.clone(), "/work")
            .settings(settings)
            .catalog(catalog)
            .tools(Arc::new(Tools { world: world.clone(), model }))
            .compactor(Arc::new(Compaction::default().store(part.clone()).automatic(automatic)))
            .cost_meter(Arc::new(ledger.clone()))
            .context(part.clone())
            .attachments(part.clone())
            .stop_check(part.clone())
            .journal(part)
            .resume(history);
        if let Some(account) = account {
            engine = engine.budget(move || account.remaining());
        }
        if has_attempts {
            let (tracker, share) = (attempts::Tracker::new(world), share.map(|share| Arc::new(share) as _));
            engine = engine.change_tracker(tracker.clone()).final_check(tracker).attempts(attempts::ladder(), share);
        }
        if let Some(deadline) = deadline {
            engine = engine.deadline(deadline.into_std());
        }
        Self { engine: engine.build(), ledger, restored, budget, deadline, max_rounds }
    }

    /// `None` if the turn was dropped before its end.
    async fn submit(
        &mut self,
        world: &World,
        prompt: String,
        mut disruption: Option<Disruption>,
    ) -> Option<TurnResult> {
        let (alarm, started, is_command) = (CancellationToken::new(), Instant::now(), prompt.starts_with('/'));
        {
            let mut state = world.state();
            let steps = 1 + (state.rng.f64().powi(2) * 100.0) as u32;
            (state.alarm, state.stop_passed) = (disruption.map(|_| (steps, alarm.clone())), false);
            state.work_was_stopped = false;
            state.count("submits");
            state.trace(format_args!("  {} bytes: {:.12?}", prompt.len(), prompt.lines().next()));
        }
        let cost_before = self.ledger.report().total().expect("known prices");
        world.state().disk.attempts.cost_at_failure = None;
        let (handle, mut result) = (self.engine.handle(), None);
        let mut turn = self.engine.submit(prompt);
        loop {
            tokio::select! {
                biased;
                () = alarm.cancelled(), if disruption.is_some() => {
                    let disruption = disruption.take()?;
                    world.state().count(&format!("user: {disruption:?}"));
                    if disruption != Disruption::Interrupt {
                        return None;
                    }
                    handle.interrupt();
                }
                event = turn.next_event() => {
                    let Some(event) = event else { break };
                    assert!(result.is_none(), "an event came after the result");
                    result = event.turn_result().cloned();
                    world.state().observe(&event);
                }
            }
        }
        drop(turn);
        let (result, mut state) = (result.expect("a submit has a result"), world.state());
        state.count(&format!("end: {}", result.end.name()));
        state.trace(format_args!("  {:?}", result.error));
        assert_eq!(result.is_success(), result.error.is_none(), "a failure has a message, and a success has none");
        assert!(!result.is_success() || is_command || state.stop_passed, "success without the stop check");
        assert!(!result.is_success() || !state.work_was_stopped, "success after work was stopped");
        let is_silent = result.rounds > 0 && result.text.is_empty();
        assert!(result.end.class() != EndClass::Limit || !is_silent, "a limit left no report");
        assert!(result.rounds <= self.max_rounds.unwrap_or(u32::MAX), "the limit on rounds was passed");
        let latest = self.deadline.map(|deadline| deadline.max(started) + Duration::from_millis(10));
        assert!(latest.is_none_or(|latest| Instant::now() <= latest), "the deadline was passed");
        state.check_tree();
        if let Some((budget, cost)) = self.budget.zip(state.disk.attempts.cost_at_failure) {
            let left = budget - (cost_before - self.restored);
            assert!(
                (cost - cost_before).dollars() <= left.dollars() / 2.0 + 1e-9,
                "the last attempt's money was spent"
            );
        }
        if !state.disk.is_full {
            assert!(result.rounds == 0 || state.disk.open_calls.is_empty(), "the turn left a call without a result");
            let replayed = History::from_iter(&state.disk.records);
            assert!(replayed.messages() == self.engine.history().messages(), "the journal gives another history");
            assert_eq!(replayed.cost().total(), result.cost.total(), "the journal gives another cost");
        }
        Some(result)
    }

    fn end(self, world: &World) {
        drop(self.engine);
        let (spent, billed) =
            (self.ledger.report().total().expect("known prices") - self.restored, world.state().billed);
        assert!(billed <= spent, "the server billed {billed}, and the meter shows only {spent}");
        assert!(self.budget.is_none_or(|budget| spent <= budget), "{spent} passes the budget of {:?}", self.budget);
    }
}
