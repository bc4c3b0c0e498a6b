use std::sync::Arc;

use agent_core::{
    CheckOutcome, CostMeter, CostReport, End, EventKind, History, HookEvent, Hooks, Scope, StopCheck, async_trait,
    hook::{HookOutcome, HookPoint},
};
use agent_query_loop::Prompt;
use agent_testkit::{MemoryJournal, ScriptedModel, say};

use crate::harness::{TurnEvents, echo, engine};

/// Interrupts the turn while it looks at the queued prompt.
struct Interrupting;

#[async_trait]
impl Hooks for Interrupting {
    fn watches(&self, point: HookPoint, _: &str) -> bool {
        point == HookPoint::UserPromptSubmit
    }

    async fn run(&self, event: HookEvent<'_>, scope: &Scope) -> HookOutcome {
        if matches!(event, HookEvent::UserPromptSubmit("second")) {
            scope.cancel.cancel();
            std::future::pending::<()>().await;
        }
        HookOutcome::default()
    }
}

#[tokio::test]
async fn queued_prompts_outlast_an_interrupt_during_their_hooks() {
    let engine = engine(&ScriptedModel::new([echo("a")])).hooks(Arc::new(Interrupting)).build();
    let handle = engine.handle();
    ["first", "second", "third"].into_iter().for_each(|text| handle.queue(text));
    assert_eq!(engine.ask("go").await.end, End::AbortedTools);
    assert_eq!(handle.queued(), ["first", "second", "third"].map(Prompt::from));
}

#[tokio::test]
async fn what_a_full_journal_refused_is_stored_once_it_has_room() {
    let journal = MemoryJournal::new();
    let mut engine = engine(&ScriptedModel::new([say("one"), say("two")])).journal(Arc::new(journal.clone())).build();
    journal.fail_after(3);
    assert_eq!(engine.submit("go").result().await.end, End::JournalFailed);
    journal.fail_after(usize::MAX);
    assert!(engine.submit("again").result().await.is_success());
    assert_eq!(History::from_iter(&journal.records()).messages(), engine.history().messages());
}

#[tokio::test]
async fn history_holds_the_cost() {
    struct Meter(CostReport);
    impl CostMeter for Meter {
        fn report(&self) -> CostReport {
            self.0.clone()
        }
        fn restore(&self, _: &CostReport) {}
    }
    let mut cost = CostReport::default();
    cost.api_time = std::time::Duration::from_secs(1);
    let mut engine = engine(&ScriptedModel::new([say("done")])).cost_meter(Arc::new(Meter(cost.clone()))).build();
    assert_eq!(engine.submit("go").result().await.cost, cost);
    assert_eq!(*engine.history().cost(), cost);
}

struct Enough;

#[async_trait]
impl StopCheck for Enough {
    async fn check(&self, _: &Scope) -> CheckOutcome {
        CheckOutcome::End("the shop has closed".to_owned())
    }
}

#[tokio::test]
async fn a_checks_reason_for_ending_reaches_the_user() {
    let mut engine = engine(&ScriptedModel::new([say("done")])).stop_check(Arc::new(Enough)).build();
    let TurnEvents(events) = TurnEvents::of(&mut engine, "go").await;
    assert!(events.iter().any(|event| matches!(&event.kind, EventKind::Notice(text) if text.contains("has closed"))));
}
