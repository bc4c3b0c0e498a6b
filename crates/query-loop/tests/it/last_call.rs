//! Warnings before a limit, and the report at one. The clock is simulated.

use std::time::{Duration, Instant};

use agent_core::{End, EventKind, ModelEvent};
use agent_testkit::{Answer, Fault, Received, Script, ScriptedModel, call, error, hang, say, think};
use serde_json::json;

use crate::harness::{TurnEvents, echo, engine, settings};

const LIMIT: Duration = Duration::from_secs(600);

fn is_last(request: &Received) -> bool {
    request.last_user_text().contains("your last reply,")
}

/// Works, for `step` at a time, until it is told that its call is the last.
fn working_until(last: Answer, step: Duration) -> ScriptedModel {
    let work = move |request: &Received| echo(request.index().to_string()).delay(step);
    ScriptedModel::new(Script::from_fn(work).when(is_last, Script::always(last)))
}

fn positions(model: &ScriptedModel, text: &str) -> Vec<usize> {
    model.requests().iter().filter(|request| request.last_user_text().contains(text)).map(Received::index).collect()
}

#[tokio::test]
async fn the_last_turn_may_finish_or_report() {
    for (last, end, text) in [
        (say("All done."), End::Completed, "All done."),
        (call("GiveUp", json!({"text": "Half done."})), End::MaxRounds, "Half done."),
        (say("**UNFINISHED**: half."), End::MaxRounds, "**UNFINISHED**: half."),
        (
            echo("more"),
            End::MaxRounds,
            "The run reached a limit before the model gave a report.\nLast tool calls:\n- Echo",
        ),
    ] {
        let model = working_until(last, Duration::ZERO);
        let result = engine(&model).settings(settings(|s| s.max_rounds = Some(10))).build().ask("go").await;
        assert_eq!((result.end, result.text.as_str(), result.rounds), (end, text, 10));
        assert_eq!(positions(&model, "you have 10 turns left"), [0]);
        assert_eq!(positions(&model, "only 2 turns left"), [8]);
        assert_eq!(positions(&model, "the word UNFINISHED"), [9]);
    }
}

#[tokio::test]
async fn giving_up_before_the_last_call_is_no_limit() {
    let model = ScriptedModel::new([call("GiveUp", json!({"text": "Impossible."}))]);
    assert_eq!(engine(&model).settings(settings(|s| s.max_rounds = Some(2))).build().ask("go").await.end, End::GaveUp);
}

#[tokio::test(start_paused = true)]
async fn time_is_kept_for_a_last_call() {
    for (last, end) in [(say("Done."), End::Completed), (call("GiveUp", json!({"text": "Done."})), End::Timeout)] {
        let model = working_until(last, Duration::from_secs(25));
        let deadline = tokio::time::Instant::now().into_std() + LIMIT;
        let result = engine(&model).deadline(deadline).build().ask("go").await;
        assert_eq!((result.end, result.text.as_str()), (end, "Done."));
        assert_eq!(positions(&model, "you have 10 minutes left"), [0]);
        assert_eq!((positions(&model, "only 100 seconds left"), positions(&model, "almost up")), (vec![20], vec![22]));
    }
}

#[tokio::test(start_paused = true)]
async fn slow_work_is_stopped_for_a_report_and_is_never_a_success() {
    for slow in [call("Wait", json!({})), hang(), think("long").fail(Fault::Stall)] {
        for (last, text) in [(say("Done."), "Done."), (error(400, "No"), "First."), (echo("more"), "First.")] {
            let model = ScriptedModel::new([say("First.").call("Echo", json!({})), slow.clone(), last]);
            let deadline = tokio::time::Instant::now().into_std() + LIMIT;
            let result = engine(&model).deadline(deadline).build().ask("go").await;
            assert_eq!((result.end, result.text.as_str(), result.duration.as_secs()), (End::Timeout, text, 540));
            assert!(model.request_count() == 3 && model.last_request().last_user_text().contains("was stopped"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_has_begun_gets_all_the_time() {
    let model = ScriptedModel::new([echo("a"), say("Slow").pause(LIMIT - Duration::from_secs(5)).say("answer.")]);
    assert!(engine(&model).deadline(Instant::now() + LIMIT).build().ask("go").await.is_success());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_keeps_the_text_that_had_arrived_and_drops_the_calls() {
    let stalled = say("Two bugs.").call("Echo", json!({})).fail(Fault::Stall);
    let mut engine = engine(&ScriptedModel::new([stalled])).deadline(Instant::now() + LIMIT).build();
    let events = TurnEvents::of(&mut engine, "go").await;
    assert_eq!((&events.result().end, events.result().text.as_str()), (&End::Timeout, "Two bugs."));
    assert!(!events.0.iter().any(|event| matches!(event.kind, EventKind::Model(ModelEvent::Partial(_)))));
    let [.., reply, note] = engine.history().messages() else { panic!("too few messages") };
    assert!(reply.text() == "Two bugs." && reply.tool_uses().count() == 0 && note.text().contains("were dropped"));
}
