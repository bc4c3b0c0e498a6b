use std::sync::Arc;

use agent_core::{
    compaction::{CompactedHistory, CompactedItem, CompactionTrigger},
    journal::Repair,
    model::SystemPrompt,
    *,
};
use serde_json::{json, to_value};

#[test]
fn every_kind_of_record_survives_json() {
    let call = ToolUse::new("call_1", "Bash", json!({"command": "make"}));
    let mut reply = Reply::new("model", vec![Block::thinking("Hm.", "signature"), Block::ToolUse(call)]);
    (reply.usage, reply.cost) = (Tokens::new(1, 2).into(), Some(Money::from_picos(3)));
    let mut result = UserEntry::result(ToolResult::new("call_1", vec![Block::text("No rule.")], true));
    (result.details, result.changes) = (json!({"exit": 2}), vec![StateChange::Cwd("/sub".into())]);
    let items = vec![CompactedItem::Keep(Id::random()), CompactedItem::Digest(Message::user("Earlier work."))];
    let tools = vec![ToolSpec::new("Bash", "Runs a command.", json!({"type": "object"}))];
    let records = [
        Entry::Prefix(Arc::new(Prefix::new(SystemPrompt::new("Be brief."), tools))),
        Entry::Reply(reply),
        Entry::User(result),
        Entry::Compaction(CompactedHistory::new(CompactionTrigger::Economy, 9, 4, items)),
        Entry::Repair(Repair::NewMedia),
        Entry::State(vec![StateChange::Root("/repo".into())]),
        Entry::Cost(CostReport::default()),
        Entry::TurnEnd(Box::new(TurnEnd::of(&TurnResult::new(Id::random(), End::Timeout)))),
    ]
    .map(Record::now);
    let json = serde_json::to_string(&records).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Record>>(&json).unwrap(), records);
}

#[test]
fn an_end_is_serialised_under_its_name() {
    for (end, name) in [
        (End::Completed, "completed"),
        (End::MaxRounds, "max_turns"),
        (End::CheckFailed, "stop_unmet"),
        (End::StructuredOutputExhausted, "structured_output_retry_exhausted"),
    ] {
        assert_eq!((end.name(), to_value(&end).unwrap()), (name, json!(name)));
    }
    let end = End::ApiError(ModelError::new(ModelErrorKind::RateLimited, "Slow down."));
    let event = Event::now(EventKind::Finished(Box::new(TurnResult::new(Id::random(), end))));
    assert_eq!(to_value(event).unwrap()["kind"]["finished"]["end"]["api_error"]["kind"], "rate_limited");
}
