//! Validation, hooks, the policy and the approver.

use std::sync::Arc;

use agent_core::{
    hook::HookPoint,
    permission::{Approval, PermissionUpdate},
    tool::TurnEffect,
    *,
};
use agent_tools::{Executor, ExecutorBuilder};
use serde_json::{Value, json};

use crate::fakes::*;

async fn run(builder: ExecutorBuilder, input: Value) -> CallOutcome {
    builder.build().run_all(vec![call("a", "write", input)], context()).await.remove(0)
}

fn allow(updated_input: Option<Value>) -> Approval {
    updated_input.into_iter().fold(Approval::allow(), Approval::with_input)
}

fn answering(answer: Approval) -> Arc<Answers> {
    Arc::new(Answers(Some(answer)))
}

struct Source(Vec<Arc<dyn Tool>>);

#[async_trait]
impl ToolSource for Source {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.0.clone()
    }
}

#[tokio::test(start_paused = true)]
async fn the_offer_has_a_fixed_order_and_no_hidden_or_double_tool() {
    let log = Log::default();
    let source = Source(vec![puppet("T", &log), puppet("Remote", &log)]);
    let executor =
        builder(&log).source(Arc::new(source)).tools([puppet("Hidden", &log), puppet("Agent", &log)]).build();
    let names: Vec<_> = executor.specs().await.into_iter().map(|spec| spec.name).collect();
    assert_eq!(names, ["T", "Agent", "Remote"]);

    let named = |name: &str| ToolUse::new(name, name, call(name, "read", json!({})).input);
    let outcomes = executor.run_all(vec![named("Hidden"), named("Task"), named("Remote")], context()).await;
    assert!(outcomes[0].output.to_text().contains("T, Agent, Remote"));
    assert_eq!((outcomes[1].call.name.as_str(), outcomes[1].output.is_error), ("Task", false));
    assert!(!outcomes[2].output.is_error);
}

#[tokio::test(start_paused = true)]
async fn invalid_calls_reach_neither_hook_nor_tool() {
    let log = Log::default();
    let mut unreadable = call("a", "read", json!({}));
    unreadable.input_error = Some("cut short".into());
    let calls = vec![unreadable, ToolUse::new("b", "T", json!({})), ToolUse::new("c", "T", json!([]))];
    let executor = builder(&log).hooks(hook(HookPoint::PreToolUse, &log, |_| {})).build();
    let outcomes = executor.run_all(calls, context()).await;
    for (outcome, cause) in outcomes.iter().zip(["cut short", "`kind` is missing", "JSON object"]) {
        assert!(outcome.output.is_error && outcome.output.to_text().contains(cause) && outcome.denial.is_none());
    }
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn with_nobody_to_ask_the_denial_names_the_rule() {
    let log = Log::default();
    let outcome = run(builder(&log), json!({"policy": "ask"})).await;
    let text = outcome.output.to_text();
    assert!(text.contains("No rule allows it.") && text.contains("`T(x)`"), "{text}");
    assert_eq!(outcome.denial.unwrap().allow_rules, ["T(x)"]);
    assert!(log.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_hook_settles_only_open_questions() {
    let cases = [
        (Behavior::Allow, json!({"policy": "ask"}), true),
        (Behavior::Allow, json!({"policy": "binding"}), false),
        (Behavior::Allow, json!({"policy": "deny"}), false),
        (Behavior::Ask, json!({}), false),
        (Behavior::Deny, json!({}), false),
    ];
    for (say, input, runs) in cases {
        let log = Log::default();
        let hooks = hook(HookPoint::PreToolUse, &log, |said| said.permission = Some(say));
        assert_eq!(run(builder(&log).hooks(hooks), input).await.denial.is_none(), runs, "{say:?}");
        assert_eq!(log.lines().contains(&"start a".to_owned()), runs);
    }
    for (policy, runs) in [("ask", true), ("binding", false), ("deny", false)] {
        let log = Log::default();
        let hooks = hook(HookPoint::PermissionRequest, &log, |said| said.approval = Some(allow(None)));
        assert_eq!(run(builder(&log).hooks(hooks), json!({"policy": policy})).await.denial.is_none(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_guard_reads_differently_from_a_refusal() {
    for (guard_failed, word) in [(true, "failed"), (false, "refused")] {
        let log = Log::default();
        let hooks = hook(HookPoint::PreToolUse, &log, |said| {
            (said.objection, said.guard_failed) = (Some("because".into()), guard_failed);
            said.context.push("a word".into());
        });
        let outcome = run(builder(&log).hooks(hooks), json!({})).await;
        let reason = outcome.denial.unwrap().reason;
        assert!(reason.contains(word) && reason.contains("because"), "{reason}");
        assert_eq!((outcome.notes, log.lines()), (vec!["a word".to_owned()], vec!["hook".to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn replaced_input_is_inspected_and_judged_again() {
    let cases = [
        (json!({"kind": "write", "label": "new"}), "new in /root"),
        (json!({"kind": "write", "policy": "deny"}), "A deny rule matches."),
        (json!({}), "`kind` is missing"),
    ];
    for (input, expected) in cases {
        let log = Log::default();
        let hooks = hook(HookPoint::PreToolUse, &log, |said| said.updated_input = Some(input.clone()));
        let by_hook = run(builder(&log).hooks(hooks), json!({})).await;
        let by_approver = run(builder(&log).approver(answering(allow(Some(input)))), json!({"policy": "ask"})).await;
        for outcome in [by_hook, by_approver] {
            assert!(outcome.output.to_text().contains(expected), "{outcome:?}");
            assert_eq!(outcome.call.input["label"], "a");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_approver_may_change_the_policy_and_is_not_asked_in_dont_ask_mode() {
    for (mode, runs) in [(PermissionMode::Default, true), (PermissionMode::DontAsk, false)] {
        let policy = Arc::new(Policy { mode, ..Policy::default() });
        let updates = vec![PermissionUpdate::SetMode(PermissionMode::AcceptEdits)];
        let builder = Executor::builder(policy.clone())
            .tool(puppet("T", &Log::default()))
            .approver(answering(updates.into_iter().fold(Approval::allow(), Approval::with_update)));
        assert_eq!(run(builder, json!({"policy": "binding"})).await.denial.is_none(), runs);
        assert_eq!(policy.updates.lock().unwrap().len(), usize::from(runs));
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_starts_after_one_that_ends_the_turn() {
    let log = Log::default();
    let interrupting = builder(&log).approver(answering(Approval::interrupt("no")));
    let stopping = builder(&log).hooks(hook(HookPoint::PermissionRequest, &log, |v| v.stop = Some("halt".into())));
    for (builder, said) in [(interrupting, TurnEffect::Interrupt), (stopping, TurnEffect::HookStop("halt".into()))] {
        let calls = vec![call("a", "read", json!({"policy": "ask"})), call("b", "read", json!({}))];
        let outcomes = builder.build().run_all(calls, context()).await;
        assert_eq!(outcomes[0].output.effect, Some(said));
        assert!(outcomes[1].output.to_text().starts_with("Not run"));
    }
    assert_eq!(log.lines(), ["hook"]);
}

#[tokio::test(start_paused = true)]
async fn hooks_after_a_call_replace_output_add_notes_and_stop() {
    for (point, input) in
        [(HookPoint::PostToolUse, json!({})), (HookPoint::PostToolUseFailure, json!({"then": "fail"}))]
    {
        let log = Log::default();
        let hooks = hook(point, &log, |said| {
            said.updated_output = Some("replaced".into());
            said.objection = Some("lint fails".into());
            said.stop = Some("enough".into());
        });
        let outcome = run(builder(&log).hooks(hooks), input).await;
        assert_eq!(outcome.output.to_text(), "replaced");
        assert!(outcome.notes[0].contains("lint fails") && outcome.denial.is_none());
        assert_eq!(outcome.output.effect, Some(TurnEffect::HookStop("enough".into())));
    }
}
