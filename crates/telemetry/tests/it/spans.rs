use std::time::Duration;

use agent_core::{
    CallOutcome, CompactionReport, End, Event, EventKind, FallbackNotice, Id, ModelError, ModelErrorKind, ModelEvent,
    Timestamp, ToolOutput, ToolUse, compaction::CompactionTrigger, event::HookReport,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{collect, events::*};

fn within(call: Option<&str>, kind: EventKind) -> Event {
    let mut event = Event::now(kind);
    event.parent_call = call.map(Into::into);
    event
}

#[tokio::test]
async fn a_model_call_counts_cached_tokens_as_input() {
    let collector = collect(&[], [started(), request(), charged("big"), replied(), finished(End::Completed)]).await;
    let chat = collector.span("chat big");
    assert_eq!(chat.raw["kind"], 3, "a client span");
    assert_eq!(chat.attributes["gen_ai.usage.input_tokens"], 54_301);
    assert_eq!(chat.attributes["gen_ai.usage.cache_creation.input_tokens"], 54_000);
    assert_eq!(chat.attributes["gen_ai.response.finish_reasons"], json!(["end_turn"]));
    assert_eq!(collector.total("gen_ai.client.token.usage", &[("gen_ai.token.type", "input")]), 54_301.0);
    assert_eq!(collector.total("agent.token.usage", &[("agent.token.type", "input")]), 1.0);
    assert_eq!(collector.total("agent.token.usage", &[]), 54_321.0);
}

#[tokio::test]
async fn the_current_conventions_are_followed() {
    let first_chunk = || EventKind::Model(ModelEvent::Usage(TOKENS.into()));
    let events =
        [started(), request(), first_chunk(), first_chunk(), charged("big"), replied(), finished(End::Completed)];
    let at = |(kind, second)| Event::new(Id::random(), Timestamp::from_second(second).unwrap(), kind);
    let collector = collect(&[], events.into_iter().zip(1..).map(at)).await;
    for (metric, total) in [
        ("gen_ai.client.inference.usage.input_tokens", 54_301.0),
        ("gen_ai.client.inference.usage.output_tokens", 20.0),
        ("gen_ai.client.inference.usage.cache_read.input_tokens", 300.0),
        ("gen_ai.client.inference.usage.cache_write.input_tokens", 54_000.0),
        ("gen_ai.client.inference.operation.input_tokens", 54_301.0),
        ("gen_ai.client.inference.operation.output_tokens", 20.0),
        ("gen_ai.client.inference.duration", 4.0),
        ("gen_ai.client.operation.duration", 4.0),
    ] {
        assert_eq!(collector.total(metric, &[("gen_ai.response.model", "big")]), total, "{metric}");
    }
    assert_eq!(collector.total("gen_ai.client.inference.time_to_first_chunk", &[]), 1.0);
    assert_eq!(collector.total("gen_ai.invoke_agent.duration", &[]), 6.0);
    let chat = collector.span("chat");
    assert_eq!(chat.attributes["gen_ai.usage.cache_write.input_tokens"], 54_000);
    assert_eq!(chat.attributes["gen_ai.conversation.id"], SESSION.to_string());
    assert_eq!(chat.resource["telemetry.sdk.language"], "rust");
    assert!(collector.text().contains("https://opentelemetry.io/schemas/gen-ai-dev/"));
}

#[tokio::test]
async fn a_call_takes_its_own_time_however_long_its_result_waits() {
    let at = |second, kind| Event::new(Id::random(), Timestamp::from_second(second).unwrap(), kind);
    let call = ToolUse::new("a", "Read", json!({}));
    let mut outcome = CallOutcome::new(call.clone(), ToolOutput::text("ok"));
    outcome.duration = Duration::from_secs(2);
    let ended = EventKind::ToolFinished(Box::new(outcome));
    let collector = collect(&[], [at(1, started()), at(10, EventKind::ToolStarted(call)), at(50, ended)]).await;
    assert_eq!(collector.span("execute_tool Read").times(), [10_000_000_000, 12_000_000_000]);
    assert_eq!(collector.total("agent.tool.duration", &[("gen_ai.tool.name", "Read")]), 2.0);
    assert_eq!(collector.total("gen_ai.execute_tool.duration", &[("gen_ai.tool.type", "function")]), 2.0);
}

#[tokio::test]
async fn a_background_subagent_stays_under_its_call() {
    let collector = collect(
        &[],
        [
            within(None, started()),
            within(None, EventKind::ToolStarted(ToolUse::new("call", "Agent", json!({})))),
            within(None, EventKind::TaskStarted(subagent("call"))),
            within(None, called("Agent", json!({}))),
            within(Some("call"), started()),
            within(Some("call"), request()),
            within(None, request()),
            within(None, replied()),
            within(Some("call"), finished(End::ApiError(ModelError::new(ModelErrorKind::Billing, "No money")))),
            within(None, finished(End::Completed)),
        ],
    )
    .await;
    assert_eq!(
        collector.tree(),
        [
            "agent run",
            "agent run > invoke_agent main",
            "agent run > invoke_agent main > chat big",
            "agent run > invoke_agent main > execute_tool Agent",
            "agent run > invoke_agent main > execute_tool Agent > invoke_agent scout (api_error)",
            "agent run > invoke_agent main > execute_tool Agent > invoke_agent scout > chat big (billing)",
        ]
    );
}

#[tokio::test]
async fn an_overflow_fails_its_request_and_the_summary_lies_in_the_compaction() {
    let trigger = CompactionTrigger::StillTooLong;
    let ended = EventKind::CompactionEnded(CompactionReport::new(trigger, 900, Some(100)));
    let events = [started(), request(), EventKind::CompactionStarted(trigger), charged("small"), ended];
    let collector = collect(&[], events.into_iter().chain([finished(End::Completed)])).await;
    assert_eq!(
        collector.tree()[2..],
        [
            "agent run > invoke_agent main > chat big (prompt_too_long)",
            "agent run > invoke_agent main > compaction",
            "agent run > invoke_agent main > compaction > chat small",
        ]
    );
    assert_eq!(collector.span("compaction").attributes["agent.compaction.post_tokens"], 100);
}

#[tokio::test]
async fn work_that_never_ends_is_not_kept_for_ever() {
    let hooks = (0..1_000).map(|id| EventKind::HookStarted(hook(id)));
    let ends = [0, 999].map(|id| EventKind::HookFinished(hook(id), HookReport::default()));
    let spans = collect(&[], hooks.chain(ends)).await.spans_named("hook");
    assert_eq!(spans.len(), 1_000);
    let finished = spans.iter().filter(|span| span.attributes["error.type"].is_null());
    assert_eq!(finished.count(), 1, "the oldest had been given up");
}

fn any_event() -> impl Strategy<Value = Event> {
    let error = ModelError::new(ModelErrorKind::Overloaded, "Busy");
    let kinds = vec![
        started(),
        finished(End::AbortedTools),
        request(),
        charged("big"),
        replied(),
        EventKind::Model(ModelEvent::FellBack(FallbackNotice::new("big", "small", error))),
        EventKind::ToolStarted(ToolUse::new("call", "Agent", json!({}))),
        called("Agent", json!({})),
        EventKind::TaskStarted(subagent("call")),
        EventKind::CompactionStarted(CompactionTrigger::Manual),
        EventKind::HookStarted(hook(1)),
        EventKind::HookFinished(hook(1), HookReport::default()),
    ];
    (prop::sample::select(kinds), prop::option::weighted(0.3, Just("call"))).prop_map(|(kind, call)| within(call, kind))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_order_of_events_gives_one_whole_tree_and_every_charge(events in prop::collection::vec(any_event(), 0..60)) {
        let is_charge = |event: &&Event| matches!(event.kind, EventKind::Model(ModelEvent::Charged(_)));
        let spent = events.iter().filter(is_charge).count() as f64 * 0.25;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let collector = runtime.block_on(collect(&[], events));
        prop_assert!(collector.tree().iter().all(|path| path.starts_with("agent run")), "{:#?}", collector.tree());
        prop_assert_eq!(collector.total("agent.cost.usage", &[]), spent);
    }
}
