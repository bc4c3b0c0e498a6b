use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{CheckOutcome, End, Scope, StopCheck, async_trait};
use agent_testkit::{Script, ScriptedModel, call, hang, say};
use serde_json::json;

use crate::harness::{echo, engine, settings};

#[tokio::test]
async fn the_last_round_runs_its_tools() {
    let model = ScriptedModel::new((0..).map(|n| echo(n.to_string())));
    let mut engine = engine(&model).settings(settings(|s| s.max_rounds = Some(3))).build();
    let result = engine.submit("go").result().await;
    assert_eq!((result.end, result.rounds, model.request_count()), (End::MaxRounds, 3, 3));
    assert!(engine.history().open_calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_any_wait() {
    for answer in [hang(), call("Wait", json!({}))] {
        let engine = engine(&ScriptedModel::new([answer])).deadline(Instant::now() + Duration::from_secs(3600));
        assert_eq!(engine.build().ask("go").await.end, End::Timeout);
    }
}

#[tokio::test]
async fn a_cycle_is_warned_at_three_laps_and_stopped_at_ten() {
    for length in [1, 2, 5] {
        let model = ScriptedModel::new((0..).map(move |n| echo((n % length).to_string())));
        assert_eq!(engine(&model).build().ask("go").await.end, End::RunawayLoop);
        assert_eq!(model.request_count(), 10 * length);
        let warned = model.requests().iter().position(|request| request.contains("three times"));
        assert_eq!(warned, Some(3 * length));
    }
}

#[tokio::test]
async fn a_token_budget_sends_the_model_on_while_it_has_something_to_add() {
    for (tokens_a_reply, requests) in [(3_000, 3), (100, 4)] {
        let model = ScriptedModel::new(Script::always(say("done").output_tokens(tokens_a_reply)));
        let result = engine(&model).settings(settings(|s| s.token_budget = Some(10_000))).build().ask("go").await;
        assert_eq!((result.end, model.request_count()), (End::Completed, requests));
    }
}

struct Unsatisfied;

#[async_trait]
impl StopCheck for Unsatisfied {
    async fn check(&self, _: &Scope) -> CheckOutcome {
        CheckOutcome::Block("tests fail".to_owned())
    }
}

#[tokio::test]
async fn a_check_may_fail_eight_times() {
    let model = ScriptedModel::new(Script::always(say("done")));
    let result = engine(&model).stop_check(Arc::new(Unsatisfied)).build().ask("go").await;
    assert_eq!((result.end, model.request_count()), (End::CheckFailed, 9));
    assert!(model.request(1).last_user_text().contains("tests fail"));
}

#[tokio::test]
async fn a_structured_value_is_needed_for_success() {
    let tries = || [say("prose"), call("Answer", json!({"n": "x"})), call("Answer", json!({"n": 7}))];
    for (allowed, end, value) in [(3, End::Completed, Some(json!({"n": 7}))), (2, End::StructuredOutputExhausted, None)]
    {
        let engine =
            engine(&ScriptedModel::new(tries())).settings(settings(|s| s.structured_output_tries = Some(allowed)));
        let result = engine.build().ask("go").await;
        assert_eq!((result.end, result.structured_output), (end, value));
    }
}

#[tokio::test]
async fn calls_that_differ_only_in_their_description_or_their_image_are_no_cycle() {
    let steps: [fn(usize) -> _; 2] = [|n| call("Echo", json!({"description": n})), |_| call("Look", json!({}))];
    for step in steps {
        let model = ScriptedModel::new((0..12).map(step).chain([say("done")]));
        assert_eq!(engine(&model).build().ask("go").await.end, End::Completed);
    }
}
