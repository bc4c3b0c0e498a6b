use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_core::{
    Access, Block, Decision, Entry, Journal, Message, Model, ModelErrorKind, ModelEvent, PermissionPolicy, Record,
    Request, Role, Scope, Tool, ToolContext, ToolOutput, ToolUse, Unobserved,
};
use agent_testkit::{
    Fault, FixedPolicy, FnTool, MemoryJournal, Rules, Script, ScriptedModel, error, say, think, validate_request,
};
use serde_json::json;

fn request(messages: impl Into<Vec<Message>>) -> Request {
    Request::new("opus", Arc::default(), messages.into())
}

#[tokio::test(start_paused = true)]
async fn the_model_reports_blocks_as_they_complete() {
    let model = ScriptedModel::new(say("Hi").pause(Duration::from_secs(3600)).call_raw("Read", "{\"a\":"));
    let seen = Mutex::new(Vec::new());
    let observer = |event| {
        if let ModelEvent::Block(block) = event {
            seen.lock().unwrap().push(block);
        }
    };
    let reply = model.call(request([Message::user("Go")]), &observer).await.unwrap();
    assert_eq!(reply.message.content(), *seen.lock().unwrap());
    assert!(reply.message.tool_uses().next().unwrap().input_error.is_some());
    assert_eq!(reply.usage.tokens, model.usage());
    assert_eq!(model.request(0).model(), "claude-opus-5-6");
}

#[tokio::test]
async fn the_model_is_strict_and_caches() {
    let model = ScriptedModel::with_rules(Rules::new().window(2000), Script::always(think("Hm").say("Yes")));
    let ask = async |messages: Vec<Message>| model.call(request(messages), &Unobserved).await;
    let opening = Message::user("x".repeat(4000));
    let reply = ask(vec![opening.clone()]).await.unwrap().message;
    let next = ask(vec![opening, reply.clone(), Message::user("More")]).await.unwrap();
    assert_eq!(next.usage.tokens.cache_read, 1003);

    let edited = ask(vec![Message::user("Other"), reply, Message::user("More")]).await;
    assert_eq!(edited.unwrap_err().kind, ModelErrorKind::ThinkingRejected);
    let long = ask(vec![Message::user("x".repeat(8000))]).await;
    assert_eq!(long.unwrap_err().kind, ModelErrorKind::PromptTooLong { tokens: Some(2003), limit: Some(2000) });
}

#[tokio::test]
async fn the_model_fails_as_a_provider_does() {
    let model = ScriptedModel::new([error(429, "Wait").header("retry-after", 2), say("H").fail_mid_block(Fault::Eof)]);
    let failure = async || model.call(request([Message::user("Go")]), &Unobserved).await.unwrap_err();
    let limited = failure().await;
    assert_eq!((limited.kind, limited.retry_after), (ModelErrorKind::RateLimited, Some(Duration::from_secs(2))));
    assert_eq!(failure().await.kind, ModelErrorKind::Broken);
}

#[test]
fn a_test_can_sign_its_own_replies() {
    let mut blocks = vec![Block::thinking("", ""), Block::text("Yes")];
    Rules::new().sign(&request([Message::user("Go")]), &mut blocks);
    let after =
        |prompt| request([Message::user(prompt), Message::new(Role::Assistant, blocks.clone()), Message::user("More")]);
    validate_request(&after("Go")).unwrap();
    validate_request(&after("Stop")).unwrap_err();
}

#[tokio::test]
async fn a_tool_runs_its_function_and_remembers_the_call() {
    let tool = FnTool::new("Echo", |input| ToolOutput::text(input.to_string()));
    let call = ToolUse::new("a", "Echo", json!({"n": 1}));
    let output = tool.clone().run(&call, &ToolContext::new(Scope::new("/"), Arc::default())).await;
    assert_eq!(output.to_text(), r#"{"n":1}"#);
    assert_eq!(tool.calls(), [call]);
}

#[tokio::test]
async fn the_journal_can_fill_up() {
    let (journal, records) = (MemoryJournal::new(), [Record::now(Entry::State(Vec::new()))]);
    journal.fail_after(1);
    journal.append(&records).await.unwrap();
    journal.append(&records).await.unwrap_err();
    assert_eq!((journal.records(), journal.synced()), (records.to_vec(), 0));
}

#[test]
fn the_policy_goes_by_name() {
    let policy = FixedPolicy::deny_all().allow("Read").ask("Bash");
    let judge = |tool| policy.judge(&ToolUse::new("a", tool, json!({})), &Access::Unknown, Path::new("/"));
    assert!(matches!(["Read", "Bash", "Edit"].map(judge), [Decision::Allow, Decision::Ask(_), Decision::Deny(_)]));
}
