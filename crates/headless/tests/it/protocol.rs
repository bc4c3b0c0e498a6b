//! The JSON of each kind of message is a promise, so `stream.jsonl` may gain lines and fields but never lose them.

use std::time::Duration;

use agent_core::{
    compaction::CompactionTrigger,
    cost::ModelTotals,
    event::{BackgroundTask, HookReport, HookRun, RoundReason, TaskReport, TaskStatus, ToolSummary},
    hook::HookPoint,
    model::RetryNotice,
    permission::Denial,
    turn::CheckRun,
    *,
};
use agent_headless::{
    Encoder, InitFacts, Options,
    protocol::{
        MessageKind, StreamMessage,
        control::{AgentLine, ControlResponse, HostLine, HostRequest, ResponseBody},
    },
};
use serde_json::{Value, json};

use crate::events::*;

fn every_kind_of_event() -> Vec<Event> {
    let second = Duration::from_secs(1);
    let tokens = Tokens::new(1, 2).with_cache_read(3).with_cache_writes(4, 5).with_web_searches(6);
    let mut error = ModelError::new(ModelErrorKind::RateLimited, "Slow down.");
    error.status = Some(429);
    let hook = HookRun::new(Id::from_bits(2), HookPoint::Stop, "Stop");
    let mut hook_report = HookReport::default();
    (hook_report.stdout, hook_report.stderr) = ("out".into(), "err".into());
    (hook_report.exit_code, hook_report.failure) = (Some(1), Some("It failed.".into()));
    let subagent = BackgroundTask::new("a1", "spawn_1", "Look", Some("scout".into()));
    let command = BackgroundTask::new("b1", "call_2", "Serve", None);
    let mut note = UserEntry::note("A visible note.");
    note.hidden = false;
    let mut reply = Reply::new("m", vec![Block::text("Building."), Block::ToolUse(call())]);
    (reply.id, reply.request_id, reply.usage) = ("msg_1".into(), Some("req_1".into()), tokens.into());
    let mut denied = CallOutcome::new(call(), ToolOutput::error("No rule."));
    denied.denial = Some(Denial::new(call(), "No rule.", vec!["Bash(make)".into()]));
    denied.output.details = json!({"stdout": ""});
    let mut check = CheckRun::default();
    (check.command, check.exit_code, check.duration) = ("make test".into(), Some(0), second);

    let mut result = TurnResult::new(SESSION, End::Completed);
    let mut totals = ModelTotals::default();
    (totals.tokens, totals.cost, totals.context_window, totals.max_output) = (tokens, Money::from_dollars(0.5), 9, 8);
    result.cost.models.insert("m".into(), totals);
    (result.structured_output, result.stop_reason) = (Some(Value::Null), Some(StopReason::EndTurn));
    (result.rounds, result.duration, result.api_time, result.tokens) = (2, 2 * second, second, tokens);
    (result.denials, result.checks) = (denied.denial.clone().into_iter().collect(), vec![check.clone()]);
    (result.prompt_ids, result.files_changed) = (vec![Id::from_bits(3)], vec!["/repo/a".into()]);

    let main = [
        EventKind::Message(UserEntry::prompt(vec![Block::text("Build it.")])),
        EventKind::Message(note),
        EventKind::RequestStarted(RequestInfo::new("m", Some(RoundReason::EmptyReply))),
        EventKind::Model(ModelEvent::Partial(json!({"type": "message_stop"}))),
        EventKind::Model(ModelEvent::Retrying(RetryNotice::new(1, 10, second, error.clone()))),
        EventKind::Model(ModelEvent::FellBack(FallbackNotice::new("a", "m", error))),
        EventKind::Model(ModelEvent::Charged(Charge::new("m", tokens, Money::from_dollars(0.5)))),
        EventKind::Reply(reply.clone()),
        EventKind::ToolFinished(Box::new(denied)),
        EventKind::ToolSummary(ToolSummary::new("Tried to build.", vec!["call_1".into()])),
        EventKind::CompactionStarted(CompactionTrigger::Economy),
        EventKind::CompactionEnded(CompactionReport::new(CompactionTrigger::Economy, 9, Some(4))),
        EventKind::CompactionEnded(CompactionReport::new(CompactionTrigger::Manual, 9, None)),
        EventKind::HookStarted(hook.clone()),
        EventKind::HookProgress(hook.clone(), hook_report.clone()),
        EventKind::HookFinished(hook.clone(), hook_report),
        EventKind::HookFinished(hook, HookReport::default()),
        EventKind::Checked(check),
        EventKind::PromptSuggested("Run the tests.".into()),
        EventKind::TaskStarted(command.clone()),
        EventKind::TaskFinished(command, TaskReport::new(TaskStatus::Stopped, "Stopped.", second)),
        EventKind::TaskStarted(subagent.clone()),
    ];
    let mut events = vec![started()];
    events.extend(main.map(Event::now));
    events.extend([EventKind::Reply(reply), EventKind::ToolStarted(call())].map(Event::now).map(in_subagent));
    events.extend([
        in_subagent(tool_finished(ToolOutput::text("Built."))),
        in_subagent(notice()),
        Event::now(EventKind::TaskFinished(subagent, TaskReport::new(TaskStatus::Completed, "Done.", second))),
        Event::now(EventKind::Cleared(Id::from_bits(4))),
        Event::now(EventKind::Finished(Box::new(result))),
        finished(End::ApiError(ModelError::new(ModelErrorKind::Connect, "Refused.")), "So far."),
        finished(End::MaxOutputTokens, "So far."),
        finished(End::MaxRounds, "So far."),
    ]);
    for (event, number) in events.iter_mut().zip(100..) {
        (event.id, event.at) = (Id::from_bits(number), Timestamp::from_second(number as i64).unwrap());
    }
    events
}

const STREAM: &str = include_str!("stream.jsonl");

#[test]
fn every_message_keeps_its_json() {
    let mut options = Options::default();
    (options.partial_messages, options.hook_events, options.replay_user_messages) = (true, true, true);
    let mut encoder = Encoder::new(SESSION, options);
    encoder.set_facts(InitFacts { version: "1.2.3".into(), ..InitFacts::default() });
    let messages = encode(&mut encoder, &every_kind_of_event());
    assert_eq!(messages.len(), STREAM.lines().count());
    for (message, line) in messages.iter().zip(STREAM.lines()) {
        assert_eq!(*message, line.parse::<Value>().unwrap());
    }
}

#[test]
fn every_message_parses_as_its_type_without_loss() {
    for line in STREAM.lines() {
        let message: StreamMessage = serde_json::from_str(line).unwrap();
        assert!(!matches!(message.kind, MessageKind::Other(_)), "{line}");
        assert_eq!(json!(message), line.parse::<Value>().unwrap());
    }
}

#[test]
fn a_message_from_a_later_version_is_kept_whole() {
    let line = json!({"type": "system", "subtype": "novelty", "n": 1, "uuid": SESSION, "session_id": SESSION});
    let message: StreamMessage = serde_json::from_value(line.clone()).unwrap();
    assert!(matches!(message.kind, MessageKind::Other(_)));
    assert_eq!(json!(message), line);
}

#[test]
fn every_line_to_a_host_parses_as_its_type_without_loss() {
    for line in include_str!("control.jsonl").lines() {
        let parsed: AgentLine = serde_json::from_str(line).unwrap();
        assert_eq!(json!(parsed), line.parse::<Value>().unwrap());
        let is_untyped = match parsed {
            AgentLine::Message(message) => matches!(message.kind, MessageKind::Other(_)),
            AgentLine::ControlResponse { response: ControlResponse::Success { response, .. } } => {
                matches!(response, ResponseBody::Other(fields) if !fields.is_empty())
            }
            _ => false,
        };
        assert!(!is_untyped, "{line}");
    }
}

#[test]
fn a_hosts_lines_have_the_names_that_the_sdks_send() {
    let request = HostRequest::McpToggle { server_name: "db".into(), enabled: false };
    let expected = json!({"subtype": "mcp_toggle", "serverName": "db", "enabled": false});
    assert_eq!(
        json!(HostLine::ControlRequest { request_id: "1".into(), request }),
        json!({"type": "control_request", "request_id": "1", "request": expected})
    );
    let line = json!({"type": "user", "message": {"role": "user", "content": "Go."}, "shouldQuery": false});
    let HostLine::User(prompt) = serde_json::from_value(line).unwrap() else { panic!("it is a prompt") };
    assert_eq!((prompt.message.content, prompt.should_query), (vec![Block::text("Go.")], Some(false)));
}
