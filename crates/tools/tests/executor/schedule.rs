//! When calls start and end.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use agent_core::{event::EventSender, hook::HookPoint, *};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::fakes::*;

#[tokio::test(start_paused = true)]
async fn reads_run_together_and_writes_alone() {
    let log = Log::default();
    let calls = vec![
        call("a", "read", json!({"ms": 50})),
        call("b", "shared", json!({})),
        call("c", "write", json!({})),
        call("d", "read", json!({})),
    ];
    let outcomes = builder(&log).build().run_all(calls, context()).await;
    assert_eq!(log.lines(), ["start a", "start b", "end b", "end a", "start c", "end c", "start d", "end d"]);
    assert_eq!(outcomes[0].duration, Duration::from_millis(50));
}

#[tokio::test(start_paused = true)]
async fn later_calls_are_judged_and_run_where_earlier_ones_left_off() {
    let calls = vec![
        call("a", "write", json!({"cd": "/sub"})),
        call("b", "read", json!({"cd": "/secret"})),
        call("c", "write", json!({})),
    ];
    let mut batch = builder(&Log::default()).build().begin(context());
    calls.iter().for_each(|call| batch.preview(call));
    settle().await;
    batch.commit(calls);
    let outcomes = drain(batch).await;
    assert_eq!(outcomes[1].output.to_text(), "b in /sub");
    assert_eq!(outcomes[2].denial.as_ref().unwrap().reason, "It is secret.");
}

#[tokio::test(start_paused = true)]
async fn a_write_starts_only_when_its_outcome_is_asked_for() {
    let log = Log::default();
    let mut batch = builder(&log).build().begin(context());
    batch.commit(vec![call("a", "write", json!({})), call("b", "write", json!({}))]);
    settle().await;
    assert!(log.lines().is_empty());
    assert!(tokio::time::timeout(Duration::from_millis(1), batch.next()).await.is_err());
    assert_eq!(batch.next().await.unwrap().call.id, "a");
    settle().await;
    assert_eq!(log.lines(), ["start a", "end a"]);
}

#[tokio::test(start_paused = true)]
async fn only_leading_reads_that_need_nobody_start_early() {
    for blocker in
        [call("b", "write", json!({})), call("b", "shared", json!({})), call("b", "read", json!({"policy": "ask"}))]
    {
        let log = Log::default();
        let mut batch = builder(&log).build().begin(context());
        [call("a", "read", json!({})), blocker, call("c", "read", json!({}))].iter().for_each(|c| batch.preview(c));
        settle().await;
        assert_eq!(log.lines(), ["start a", "end a"]);
    }
    let log = Log::default();
    let mut batch = builder(&log).hooks(hook(HookPoint::PreToolUse, &log, |_| {})).build().begin(context());
    batch.preview(&call("a", "read", json!({})));
    settle().await;
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_early_call_leaves_no_trace_before_the_commit_and_is_not_run_twice() {
    let log = Log::default();
    let (events, mut heard) = EventSender::channel();
    let mut context = context();
    context.scope.events = events;
    let mut batch = builder(&log).hooks(hook(HookPoint::PostToolUse, &log, |_| {})).build().begin(context);
    let first = call("a", "read", json!({"notices": 1}));
    batch.preview(&first);
    settle().await;
    assert!(heard.is_empty() && log.lines() == ["start a", "end a"]);

    batch.commit(vec![ToolUse::new("renamed", first.name, first.input)]);
    assert_eq!(drain(batch).await[0].call.id, "renamed");
    assert_eq!(log.lines(), ["start a", "end a", "hook"]);
    assert!(matches!(heard.try_recv().unwrap().kind, EventKind::ToolStarted(call) if call.id == "renamed"));
    assert!(matches!(heard.try_recv().unwrap().kind, EventKind::Notice(_)));
}

#[tokio::test(start_paused = true)]
async fn previews_that_do_not_count_and_dropped_batches_end_their_calls() {
    let log = Log::default();
    let mut batch = builder(&log).build().begin(context());
    batch.preview(&call("a", "read", json!({"then": "hang"})));
    settle().await;
    batch.commit(vec![call("b", "read", json!({"then": "hang"}))]);
    settle().await;
    drop(batch);
    settle().await;
    assert_eq!(log.lines(), ["start a", "end a", "start b", "end b"]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_answers_every_call() {
    let log = Log::default();
    let context = context();
    let cancel = context.scope.cancel.clone();
    let mut batch = builder(&log).approver(Arc::new(Answers(None))).build().begin(context);
    batch.commit(vec![
        call("a", "read", json!({"then": "await cancel"})),
        call("b", "read", json!({"then": "hang"})),
        call("c", "read", json!({"policy": "ask"})),
        call("d", "write", json!({})),
    ]);
    settle().await;
    cancel.cancel();
    let texts: Vec<_> = drain(batch).await.iter().map(|outcome| outcome.output.to_text()).collect();
    assert_eq!(texts[0], "output so far");
    assert!(texts[1].contains("part of its work") && texts[2].starts_with("Not run") && texts[2] == texts[3]);
    assert_eq!(log.lines(), ["start a", "start b", "end a", "end b"]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_costs_only_its_own_call() {
    let calls = vec![
        call("a", "read", json!({"then": "panic"})),
        call("b", "explosive", json!({})),
        call("c", "write", json!({})),
    ];
    let outcomes = builder(&Log::default()).build().run_all(calls, context()).await;
    assert!(
        outcomes[0].output.to_text().contains("it broke") && outcomes[1].output.to_text().contains("bad inspection")
    );
    assert!(!outcomes[2].output.is_error);
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_call_has_one_outcome_in_order_and_writes_have_no_company(
        shapes in prop::collection::vec((0..4_usize, 0..30_u64, 0..5_u8, 0..40_u64), 0..14),
        previewed in 0..14_usize,
        cancel_after in 0..400_u64,
    ) {
        let calls: Vec<_> = shapes.iter().enumerate().map(|(at, &(kind, ms, denied, notices))| {
            let kind = ["read", "shared", "write", "invalid"][kind];
            let policy = (denied == 0).then_some("ask");
            call(&format!("{kind}{at}"), kind, json!({"ms": ms, "policy": policy, "notices": notices}))
        }).collect();
        let log = Log::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let outcomes = runtime.block_on(async {
            let (events, mut heard) = EventSender::channel();
            let mut context = context();
            context.scope.events = events;
            let cancel = context.scope.cancel.clone();
            tokio::spawn(async move { while heard.recv().await.is_some() {} });
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(cancel_after)).await;
                cancel.cancel();
            });
            let mut batch = builder(&log).concurrency(NonZeroUsize::new(3).unwrap()).build().begin(context);
            calls.iter().take(previewed).for_each(|call| batch.preview(call));
            tokio::time::sleep(Duration::from_millis(20)).await;
            batch.commit(calls.clone());
            drain(batch).await
        });
        prop_assert!(outcomes.iter().map(|outcome| &outcome.call).eq(&calls));
        let mut running = Vec::new();
        for line in log.lines() {
            match line.split_once(' ').unwrap() {
                ("start", label) => running.push(label.to_owned()),
                (_, label) => running.retain(|other| other != label),
            }
            prop_assert!(running.len() <= 3);
            prop_assert!(running.len() <= 1 || !running.iter().any(|label| label.starts_with("write")));
        }
    }
}
