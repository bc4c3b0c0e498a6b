use std::sync::Arc;

use agent_compaction::Compaction;
use agent_core::{
    compaction::{CompactionDecision, CompactionTrigger, ContextPressure},
    *,
};

use crate::fixture::*;

const WINDOW: u64 = 900_000;

fn due(compaction: &Compaction, talk: &Talk, facts: &ModelFacts) -> CompactionDecision {
    compaction.should_compact(&ContextPressure::new(talk.history.size().total(), WINDOW, facts, talk.history.items()))
}

/// What the prompts of a long job cost, where each is read from the cache as far as it extends the one before.
async fn bill(compaction: Compaction) -> Money {
    let facts = Catalog::default().facts(MODEL);
    let rates = facts.prices.as_ref().unwrap().standard;
    let (mut talk, model) = (Talk::new(), Summariser::saying("All is well."));
    let (mut bill, mut cached) = (Money::ZERO, 0);
    let lines = |number: usize| [20, 60, 10, 400, 30, 90, 50][number % 7];
    for number in 0..300_usize {
        if let CompactionDecision::Compact(trigger) = due(&compaction, &talk, &facts) {
            assert!(talk.history.size().total() >= 80_000);
            talk.apply_compaction(
                compaction.compact(talk.job(trigger, WINDOW), &model, &Unobserved).await.unwrap().unwrap().parts,
            );
            let text = visible(talk.history.messages());
            assert!(text.contains(TASK) && (number - 10..number).all(|n| text.contains(&output(n, lines(n)))));
            cached = 0;
        }
        let size = talk.history.size().total();
        bill += rates.cache_read.times(cached) + rates.cache_write_5m.times(size - cached);
        cached = size;
        talk.step(number, lines(number));
    }
    assert_eq!(model.times_asked(), 0);
    bill
}

#[tokio::test]
async fn a_long_job_costs_well_under_half() {
    let compaction = Compaction::default().store(Arc::new(Store::default()));
    let (with, without) = (bill(compaction.clone()).await, bill(compaction.economy(false)).await);
    assert!(with.times(5) < without.times(2), "{with} and {without}");
}

#[test]
fn nothing_is_due_where_a_compaction_would_not_pay() {
    let (compaction, facts) = (Compaction::default(), Catalog::default().facts(MODEL));
    let long = Talk::with_steps(60, 100);
    assert_eq!(due(&compaction, &long, &facts), CompactionDecision::Compact(CompactionTrigger::Economy));
    assert_eq!(due(&compaction, &long, &ModelFacts::default()), CompactionDecision::NotNeeded, "the price is unknown");
    assert_eq!(
        due(&compaction, &Talk::with_steps(14, 500), &facts),
        CompactionDecision::NotNeeded,
        "most of it is the newest results"
    );

    let mut instructed = Talk::with_steps(30, 20);
    instructed.say(ItemKind::Prompt, &output(0, 9_000));
    assert_eq!(due(&compaction, &instructed, &facts), CompactionDecision::NotNeeded, "most of it is the user's words");
}
