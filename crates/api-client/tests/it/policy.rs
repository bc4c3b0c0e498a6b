//! Retry and fallback, on a paused clock.

use std::{sync::Arc, time::Duration};

use agent_api_client::{BackoffGate, Fallback, FallbackModels, Retry, Router};
use agent_core::{FallbackNotice, Model, ModelErrorKind, ModelEvent, RequestPurpose, StopReason, Unobserved};
use agent_testkit::{Answer, Fault, Rejection, Script, ScriptedModel, error, reset, say};
use tokio::time::Instant;

use crate::support::{hello, observed};

const NO_FALLBACK: [&str; 0] = [];

/// An API on which Opus always gets `answer`, and every other model works.
fn opus_gets(answer: Answer) -> ScriptedModel {
    let is_opus = |request: &agent_testkit::Received| request.model().contains("opus");
    ScriptedModel::new(Script::always(say("Hi")).when(is_opus, Script::always(answer)))
}

fn stack<const N: usize>(api: &ScriptedModel, fallbacks: [&str; N]) -> impl Model + use<N> {
    Retry::new(api.clone()).with_fallbacks(FallbackModels::new(Arc::default(), fallbacks))
}

fn delays(events: &[ModelEvent]) -> Vec<Duration> {
    events.iter().filter_map(|event| if let ModelEvent::Retrying(it) = event { Some(it.delay) } else { None }).collect()
}

fn moves(events: &[ModelEvent]) -> Vec<&str> {
    events
        .iter()
        .filter_map(
            |event| if let ModelEvent::FellBack(FallbackNotice { to, .. }) = event { Some(&**to) } else { None },
        )
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_failure_gets_its_attempts_and_moves_on_or_not() {
    let spend_limit = Rejection::new(429, "Spent").with_code("enforced_spend_limit_reached");
    // The answer; Opus's attempts when alone and with a fallback; whether the fallback is asked.
    for (answer, alone, with_fallback, falls_back) in [
        (error(429, "No"), 11, 11, true),
        (error(408, "No"), 11, 11, true),
        (error(409, "No"), 11, 11, true),
        (error(500, "No"), 11, 11, true),
        (reset(), 11, 11, true),
        (say("Hi").fail(Fault::Eof), 11, 11, true),
        (error(529, "No"), 11, 3, true),
        (say("Hi").fail(Fault::Error(529)), 11, 3, true),
        (error(500, "No").header("x-should-retry", false), 1, 1, true),
        (error(429, "No").header("retry-after", 301), 1, 1, true),
        (error(404, "No"), 1, 1, true),
        (spend_limit.into(), 1, 1, true),
        (say("No").stop(StopReason::Refusal), 1, 1, true),
        (error(400, "No"), 1, 1, false),
        (error(400, "prompt is too long"), 1, 1, false),
        (error(401, "No"), 1, 1, false),
        (error(403, "No"), 1, 1, false),
    ] {
        let api = opus_gets(answer.clone());
        let (outcome, events) = observed(&stack(&api, NO_FALLBACK), hello("opus")).await;
        assert!(outcome.ok().is_none_or(|reply| reply.stop_reason == StopReason::Refusal));
        assert_eq!((api.request_count(), delays(&events).len()), (alone, alone - 1), "{answer:?}");

        let api = opus_gets(answer.clone());
        let (outcome, events) = observed(&stack(&api, ["sonnet"]), hello("opus")).await;
        assert_eq!(api.request_count(), with_fallback + usize::from(falls_back), "{answer:?}");
        assert_eq!(outcome.ok().map(|reply| reply.model), falls_back.then(|| "sonnet".to_owned()), "{answer:?}");
        assert_eq!(moves(&events).len(), usize::from(falls_back));
    }
}

#[tokio::test(start_paused = true)]
async fn waits_double_to_32_s_with_jitter_and_are_really_waited() {
    let (model, start) = (stack(&opus_gets(error(500, "No")), NO_FALLBACK), Instant::now());
    let waits = delays(&observed(&model, hello("opus")).await.1);
    for (wait, full) in waits.iter().zip([0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 32.0, 32.0, 32.0]) {
        assert!((full * 0.75..=full).contains(&wait.as_secs_f64()), "{waits:?}");
    }
    assert!(start.elapsed() >= waits.iter().sum::<Duration>());
    assert_ne!(delays(&observed(&model, hello("opus")).await.1), waits);
}

#[tokio::test(start_paused = true)]
async fn only_the_first_lost_connection_is_retried_at_once_and_the_server_s_wait_wins() {
    let api = ScriptedModel::new([reset(), reset(), error(429, "No").header("retry-after", 90), say("Hi")]);
    let (outcome, events) = observed(&Retry::new(api), hello("opus")).await;
    let waits = delays(&events);
    assert!(outcome.is_ok() && waits[0].is_zero() && !waits[1].is_zero() && waits[2].as_secs() == 90, "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_the_deadline_is_not_begun() {
    let start = Instant::now();
    let model = Retry::new(opus_gets(error(429, "No").header("retry-after", 40)));
    let outcome = model.deadline(start.into_std() + Duration::from_secs(100)).call(hello("opus"), &Unobserved).await;
    assert_eq!((outcome.unwrap_err().kind, start.elapsed().as_secs()), (ModelErrorKind::RateLimited, 80));
}

#[tokio::test(start_paused = true)]
async fn overloads_must_come_in_a_row() {
    let api =
        ScriptedModel::new([529, 529, 500, 529, 529].map(|status| error(status, "No")).into_iter().chain([say("Hi")]));
    assert_eq!(stack(&api, ["sonnet"]).call(hello("opus"), &Unobserved).await.unwrap().model, "opus");
}

#[tokio::test(start_paused = true)]
async fn a_background_call_gives_way_to_an_overload() {
    let (api, mut request) = (opus_gets(error(529, "No")), hello("opus"));
    request.purpose = RequestPurpose::Background;
    assert!(stack(&api, ["sonnet"]).call(request, &Unobserved).await.is_err());
    assert_eq!(api.request_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn fallbacks_are_tried_in_order_each_once_from_the_model_that_is_named() {
    let model = stack(&ScriptedModel::new(Script::always(error(404, "No"))), ["sonnet", "claude-sonnet-5-6", "haiku"]);
    assert_eq!(moves(&observed(&model, hello("opus")).await.1), ["sonnet", "haiku"]);
    assert_eq!(moves(&observed(&model, hello("claude-sonnet-5-6")).await.1), ["haiku"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_may_be_on_another_provider() {
    let (first, second) = (opus_gets(error(404, "No")), opus_gets(say("Hi")));
    let router = Router::new(Arc::new(first)).route("cloud", Arc::new(second.clone()));
    let model = Fallback::new(router, FallbackModels::new(Arc::default(), ["cloud:opus"]));
    assert_eq!(model.call(hello("opus"), &Unobserved).await.unwrap().model, "cloud:opus");
    assert_eq!(second.request(0).request().unwrap().model, "opus");
    assert_eq!(model.call(hello("llama3:8b"), &Unobserved).await.unwrap().model, "llama3:8b");
}

#[tokio::test(start_paused = true)]
async fn a_shared_gate_holds_back_others_who_ask_the_same_model() {
    let api = ScriptedModel::new([error(429, "No").header("retry-after", 60), say("Hi"), say("Hi"), say("Hi")]);
    let (model, start) = (Retry::new(api.clone()).gate(BackoffGate::new()), Instant::now());
    let answered_after = async |name| {
        model.call(hello(name), &Unobserved).await.unwrap();
        start.elapsed().as_secs()
    };
    let later = async |name| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        answered_after(name).await
    };
    let (first, same, other) = tokio::join!(answered_after("opus"), later("opus"), later("sonnet"));
    assert!(first == 60 && (60..=75).contains(&same) && other == 1, "{first} {same} {other}");
}

#[tokio::test(start_paused = true)]
async fn a_custom_policy_decides_what_is_retried_and_when_within_the_retry_limit() {
    let linear = |error: &agent_core::ModelError, attempt: u32| {
        (error.status == Some(400)).then(|| Duration::from_secs(attempt.into()))
    };
    for (status, seconds) in [(400, vec![1, 2, 3]), (500, vec![])] {
        let model = Retry::new(opus_gets(error(status, "No"))).policy(linear).max_retries(3);
        let waits = delays(&observed(&model, hello("opus")).await.1);
        assert_eq!(waits.iter().map(Duration::as_secs).collect::<Vec<_>>(), seconds);
    }
}
