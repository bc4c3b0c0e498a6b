use std::time::Duration;

use agent_core::{
    Block, Charge, CompactionReport, End, Event, EventKind, FallbackNotice, Id, ModelError, ModelErrorKind, ModelEvent,
    RequestInfo, Tokens, ToolOutput, UserEntry,
    compaction::CompactionTrigger,
    event::{BackgroundTask, HookReport, HookRun, RoundReason, TaskReport, TaskStatus},
    hook::HookPoint,
    model::RetryNotice,
};
use agent_headless::{
    Encoder, InitFacts, Options,
    protocol::{McpServer, McpServerError},
};
use serde_json::{Value, json};

use crate::events::*;

#[test]
fn init_repeats_with_the_facts_of_the_moment() {
    let mut encoder = encoder();
    let first = encode(&mut encoder, &[started()]).remove(0);
    assert_eq!(first["tools"], json!(["Task", "Bash"]));
    assert_eq!(first["permissionMode"], "acceptEdits");
    assert_eq!(first["claude_code_version"], "2.1.358");
    assert_eq!(first["mcp_servers"], json!([]));

    let server = McpServer { name: "db".into(), status: "failed".into() };
    let error = McpServerError { name: "db".into(), r#type: "failed".into(), message: "no such program".into() };
    encoder.set_facts(InitFacts { mcp_servers: vec![server], mcp_server_errors: vec![error], ..InitFacts::default() });
    let second = encode(&mut encoder, &[started()]).remove(0);
    assert_eq!(second["mcp_servers"], json!([{"name": "db", "status": "failed"}]));
    assert_eq!(second["mcp_server_errors"], json!([{"name": "db", "type": "failed", "message": "no such program"}]));
}

#[test]
fn a_reply_is_one_message_for_each_block() {
    let event = reply();
    let messages = encode(&mut encoder(), std::slice::from_ref(&event));
    assert_eq!(messages.len(), 3);
    for (index, (message, block)) in messages.iter().zip(["thinking", "text", "tool_use"]).enumerate() {
        assert_eq!(message["uuid"], json!(event.id.of_block(index)));
        assert_eq!(message["session_id"], json!(SESSION));
        assert_eq!(message["message"]["id"], "msg_1");
        assert_eq!(message["message"]["content"][0]["type"], block);
        assert_eq!(message.get("parent_tool_use_id"), Some(&Value::Null));
    }
}

#[test]
fn optional_messages_need_their_options() {
    let mut blocked = HookReport::default();
    blocked.exit_code = Some(2);
    let hook = |point| HookRun::new(Id::random(), point, "h");
    let events = [
        Event::now(EventKind::HookStarted(hook(HookPoint::SessionStart))),
        Event::now(EventKind::Message(UserEntry::prompt(vec![Block::text("Hi.")]))),
        Event::now(EventKind::Message(UserEntry::note("Hidden."))),
        Event::now(EventKind::RequestStarted(RequestInfo::new("m", Some(RoundReason::ToolResults)))),
        Event::now(EventKind::Model(ModelEvent::Partial(json!({"type": "message_stop"})))),
        Event::now(EventKind::HookFinished(hook(HookPoint::Stop), blocked)),
    ];
    assert_eq!(kinds(&encode(&mut encoder(), &events)), ["hook_started"]);

    let mut options = Options::default();
    (options.partial_messages, options.hook_events, options.replay_user_messages) = (true, true, true);
    let all = encode(&mut Encoder::new(SESSION, options), &events);
    assert_eq!(kinds(&all), ["hook_started", "user", "status", "stream_event", "hook_response"]);
    assert_eq!((&all[1]["isReplay"], &all[1]["uuid"]), (&json!(true), &json!(events[1].id)));
    assert_eq!((&all[4]["outcome"], &all[4]["hook_event"]), (&json!("error"), &json!("Stop")));
}

#[test]
fn a_subagent_shows_its_calls_and_progress_but_no_turn_of_its_own() {
    let task = BackgroundTask::new("t1", "spawn_1", "Look", Some("scout".to_owned()));
    let report = TaskReport::new(TaskStatus::Stopped, "Stopped.", Duration::from_secs(1));
    let events = [
        Event::now(EventKind::TaskStarted(task.clone())),
        in_subagent(started()),
        in_subagent(reply()),
        in_subagent(Event::now(EventKind::ToolStarted(call()))),
        in_subagent(tool_finished(ToolOutput::text("ok"))),
        in_subagent(finished(End::MaxRounds, "")),
        Event::now(EventKind::TaskFinished(task, report)),
    ];
    let messages = encode(&mut encoder(), &events);
    let expected = ["task_started", "assistant", "task_progress", "user", "task_updated", "task_notification"];
    assert_eq!(kinds(&messages), expected);
    assert_eq!(messages[1]["parent_tool_use_id"], "spawn_1");
    assert_eq!(messages[1]["uuid"], json!(events[2].id.of_block(2)));
    assert_eq!(messages[4]["patch"]["status"], "killed");
    assert_eq!(messages[5]["usage"]["tool_uses"], 1);
    assert_eq!(messages[5]["output_file"], "");

    let mut options = Options::default();
    options.subagent_text = true;
    assert_eq!(Encoder::new(SESSION, options).encode(&events[2]).len(), 3);
}

#[test]
fn retries_fallbacks_charges_and_repairs_are_reported() {
    let mut error = ModelError::new(ModelErrorKind::RateLimited, "slow down");
    error.status = Some(429);
    let retry = RetryNotice::new(1, 10, Duration::from_millis(500), error.clone());
    let charge = Charge::new("x", Tokens::default(), None);
    let events = [
        EventKind::Model(ModelEvent::Retrying(retry)),
        EventKind::Model(ModelEvent::FellBack(FallbackNotice::new("a", "x", error))),
        EventKind::Model(ModelEvent::Charged(charge)),
        EventKind::RequestStarted(RequestInfo::new("x", Some(RoundReason::RepairedHistory))),
    ];
    let messages = encode(&mut encoder(), &events.map(Event::now));
    assert_eq!(kinds(&messages), ["api_retry", "model_fallback", "request_cost", "continuation"]);
    assert_eq!((&messages[0]["error"], &messages[0]["retry_delay_ms"]), (&json!("rate_limit"), &json!(500)));
    assert_eq!(messages[2].get("cost_usd"), Some(&Value::Null));
    assert_eq!(messages[3]["reason"], "repaired_history");
}

#[test]
fn a_boundary_has_its_records_id_and_needs_a_change() {
    let ended = |post_tokens| {
        Event::now(EventKind::CompactionEnded(CompactionReport::new(CompactionTrigger::Economy, 9, post_tokens)))
    };
    let event = ended(Some(4));
    let messages = encode(&mut encoder(), std::slice::from_ref(&event));
    assert_eq!(kinds(&messages), ["status", "compact_boundary"]);
    assert_eq!(messages[1]["uuid"], json!(event.id));
    assert_eq!(messages[1]["compact_metadata"]["trigger"], "auto");
    assert_eq!(kinds(&encode(&mut encoder(), &[ended(None)])), ["status"]);
}

#[test]
fn a_reset_is_announced_under_the_old_session() {
    let next = Id::random();
    let messages = encode(&mut encoder(), &[Event::now(EventKind::Cleared(next)), notice()]);
    assert_eq!((&messages[0]["session_id"], &messages[0]["new_conversation_id"]), (&json!(SESSION), &json!(next)));
    assert_eq!(messages[1]["session_id"], json!(next));
}

#[test]
fn nothing_follows_a_failed_result_until_the_next_turn() {
    let mut encoder = encoder();
    assert_eq!(kinds(&encode(&mut encoder, &[finished(End::MaxRounds, ""), notice()])), ["error_max_turns"]);
    let next = encode(&mut encoder, &[started(), finished(End::Completed, ""), notice()]);
    assert_eq!(kinds(&next), ["notice", "init", "success", "notice"]);
}
