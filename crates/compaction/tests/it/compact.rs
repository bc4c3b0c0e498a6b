use std::sync::Arc;

use agent_compaction::Compaction;
use agent_core::{
    compaction::{CompactionDecision, CompactionTrigger, ContextPressure},
    model::SystemPrompt,
    *,
};

use crate::fixture::*;

/// About 63,000 tokens.
fn talk() -> Talk {
    let mut talk = Talk::new();
    let system = SystemPrompt::new("Work with care.");
    talk.record(Entry::Prefix(Arc::new(Prefix::new(system, Vec::new()))));
    (0..40).for_each(|number| talk.step(number, 95));
    talk
}

async fn shrunk(compaction: &Compaction, model: &Summariser, trigger: CompactionTrigger, window: u64) -> String {
    let mut talk = talk();
    let observer = |event| assert!(!matches!(event, ModelEvent::Block(_)));
    let compacted = compaction.compact(talk.job(trigger, window), model, &observer).await.unwrap().unwrap();
    talk.apply_compaction(compacted.parts);
    assert_eq!(talk.history.size().total(), compacted.post_tokens);
    assert!(compacted.post_tokens <= window / 2);
    let text = visible(talk.history.messages());
    assert!(text.contains(TASK) && text.contains(RULES) && text.contains(&output(39, 95)));
    text
}

#[test]
fn pressure_starts_at_seventy_percent_and_without_it_the_window_is_full_at_eighty_five() {
    let facts = ModelFacts::default();
    let due =
        |compaction: &Compaction, tokens| compaction.should_compact(&ContextPressure::new(tokens, 1_000, &facts, &[]));
    let (automatic, manual) = (Compaction::default(), Compaction::default().automatic(false));
    assert_eq!(
        [due(&automatic, 699), due(&automatic, 700)],
        [CompactionDecision::NotNeeded, CompactionDecision::Compact(CompactionTrigger::Pressure)]
    );
    assert_eq!([due(&manual, 849), due(&manual, 850)], [CompactionDecision::NotNeeded, CompactionDecision::WindowFull]);
}

#[tokio::test]
async fn each_trigger_asks_for_a_summary_or_does_without() {
    let cases = [
        (CompactionTrigger::Manual, 900_000, true),
        (CompactionTrigger::Pressure, 75_000, true),
        (CompactionTrigger::Pressure, 58_000, false),
        (CompactionTrigger::Economy, 900_000, false),
        (CompactionTrigger::TooLong, 50_000, false),
        (CompactionTrigger::StillTooLong, 50_000, true),
    ];
    for (trigger, window, summarises) in cases {
        let model = Summariser::saying("All is well.");
        let text = shrunk(&Compaction::default(), &model, trigger, window).await;
        assert_eq!(
            (text.contains("All is well."), model.times_asked()),
            (summarises, summarises.into()),
            "{trigger:?}"
        );
    }
}

#[tokio::test]
async fn economy_pays_for_a_summary_once_the_steps_no_longer_fit_the_digest() {
    let (talk, model) = (Talk::with_steps(600, 3), Summariser::saying("All is well."));
    Compaction::default()
        .compact(talk.job(CompactionTrigger::Economy, 900_000), &model, &Unobserved)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(model.times_asked(), 1);
}

#[tokio::test]
async fn the_request_for_a_summary_extends_the_cached_one() {
    let (talk, model) = (talk(), Summariser::saying("All is well."));
    let mut job = talk.job(CompactionTrigger::Manual, 900_000);
    job.focus = Some("the lexer".into());
    Compaction::default().compact(job, &model, &Unobserved).await.unwrap();
    let request = model.asked.lock().unwrap().remove(0);
    let (last, before) = request.messages.split_last().unwrap();
    assert_eq!((before, request.purpose), (talk.history.messages(), RequestPurpose::Summary));
    assert!(last.text().contains("summary") && last.text().ends_with("the lexer"));
}

#[tokio::test]
async fn a_failed_summary_falls_back_to_the_digest_unless_it_was_asked_for() {
    let failing = |kind| Summariser::new(Err(ModelError::new(kind, "no")));
    let mut refusal = Reply::new(MODEL, vec![Block::text("I cannot.")]);
    refusal.stop_reason = StopReason::Refusal;
    let models = [
        failing(ModelErrorKind::PromptTooLong { tokens: None, limit: None }),
        failing(ModelErrorKind::BudgetExhausted),
        Summariser::saying(" \n"),
        Summariser::new(Ok(refusal)),
    ];
    for model in models {
        let text = shrunk(&Compaction::default(), &model, CompactionTrigger::Pressure, 75_000).await;
        assert!(text.contains("Bash(show 0)") && !text.contains("I cannot."));
        let manual =
            Compaction::default().compact(talk().job(CompactionTrigger::Manual, 75_000), &model, &Unobserved).await;
        assert!(matches!(manual, Err(ShrinkError::Summary(_))));
    }
}

#[tokio::test]
async fn history_points_to_a_saved_file_only_if_there_is_one() {
    let (store, model) = (Arc::new(Store::default()), Summariser::saying("All is well."));
    let text = shrunk(&Compaction::default().store(store.clone()), &model, CompactionTrigger::Pressure, 75_000).await;
    let (path, saved) = store.files.lock().unwrap().drain().next().unwrap();
    assert!(text.contains(path.to_str().unwrap()) && saved.contains(&output(0, 95)));

    let text = shrunk(&Compaction::default().store(Store::full()), &model, CompactionTrigger::Pressure, 75_000).await;
    assert!(!text.contains("/saved") && text.contains("All is well."));
}

#[tokio::test]
async fn a_compaction_that_frees_next_to_nothing_is_declined_before_any_request() {
    let mut talk = Talk::with_steps(1, 5);
    talk.say(ItemKind::Prompt, &output(0, 2_000));
    let model = Summariser::saying("All is well.");
    let outcome =
        Compaction::default().compact(talk.job(CompactionTrigger::Pressure, 38_000), &model, &Unobserved).await;
    assert_eq!((outcome, model.times_asked()), (Ok(None), 0));
}
