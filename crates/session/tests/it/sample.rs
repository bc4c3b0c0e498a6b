//! A conversation with every kind of record.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{
    compaction::{CompactedHistory, CompactedItem, CompactionTrigger},
    cost::{ModelTotals, ServerWork},
    journal::{FileStamp, Repair, Todo, TodoStatus},
    message::Media,
    model::SystemPrompt,
    *,
};
use agent_session::Store;
use serde_json::{Value, json};

pub(crate) fn id(number: u128) -> Id {
    Id::from_bits(0x1000_0000_0000_4000_8000_0000_0000_0000 + number)
}

pub(crate) fn store(folder: &Path) -> Store {
    Store::flat(folder, Path::new("/repo"))
}

pub(crate) fn prompt(text: &str) -> Record {
    Record::now(Entry::User(UserEntry::prompt(vec![Block::text(text)])))
}

pub(crate) fn lines(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) async fn stored(store: &Store, records: &[Record]) -> PathBuf {
    let journal = store.start();
    journal.append(records).await.unwrap();
    journal.path().unwrap()
}

/// Part of the stored fixture's check: what is here must not change.
pub(crate) fn conversation() -> Vec<Record> {
    let system = SystemPrompt::new("Work.").with_appended("Be brief.").with_snapshot("In /repo.");
    let tool = ToolSpec::new("Read", "Reads.", json!({"type": "object", "properties": {"z": {}, "a": {}}}));
    let call = |id: &str| Block::ToolUse(ToolUse::new(id, "Read", json!({"z": 0.1, "a": "é\n"})));
    let tokens = Tokens::new(1, 2).with_cache_read(3).with_cache_writes(4, 5).with_web_searches(6);

    let mut calls = Reply::new("m", vec![Block::thinking("", "sig"), Block::text("Looking."), call("c1"), call("c2")]);
    (calls.id, calls.request_id) = ("msg_1".to_owned(), Some("req_1".to_owned()));
    (calls.usage, calls.cost) = (tokens.into(), Some(Money::from_picos(1_234_567_891)));

    let mut read = UserEntry::result(ToolResult::new("c1", vec![Block::text("漢😀")], false));
    read.details = json!({"lines": 1});
    read.changes = vec![
        StateChange::FileRead("/repo/a".into(), FileStamp { size: 1, modified: 2, hash: Some(u64::MAX) }),
        StateChange::FileChanged { path: "/repo/b".into(), added: 3, removed: 4 },
    ];
    let image = Block::Image(Media::base64("image/png", "AAAA".to_owned()));

    let server_block = Block::Other(json!({"type": "server_tool_use", "id": "s1", "input": {}}));
    let mut cut = Reply::new("m", vec![server_block, Block::text("Half")]);
    (cut.stop_reason, cut.stop_details, cut.limited_by_budget) = (StopReason::MaxTokens, json!({"why": 1}), true);
    (cut.usage.fast, cut.usage.context_tokens) = (true, Some(77));
    cut.usage.side_work = vec![ServerWork::new(Some("advisor".to_owned()), tokens)];

    let short =
        Message::new(Role::User, vec![Block::ToolResult(ToolResult::new("c1", vec![Block::text("Cut.")], false))]);
    let parts = vec![
        CompactedItem::Keep(id(2)),
        CompactedItem::Keep(id(3)),
        CompactedItem::Digest(Message::user("So far, little.")),
        CompactedItem::Keep(id(4)),
        CompactedItem::Replace(id(5), short),
        CompactedItem::Keep(id(6)),
    ];

    let mut totals = ModelTotals::default();
    (totals.tokens, totals.cost, totals.context_window) = (tokens, Money::from_dollars(0.5), 1_000);
    let mut cost = CostReport::default();
    cost.models.insert("m".to_owned(), totals);
    cost.api_time = std::time::Duration::from_millis(1_500);

    let entries = [
        Entry::Prefix(Arc::new(Prefix::new(system, vec![tool]))),
        Entry::State(vec![
            StateChange::Root("/repo".into()),
            StateChange::Cwd("/repo/src".into()),
            StateChange::FileForgotten("/repo/c".into()),
            StateChange::Todos(vec![Todo::new("Look", TodoStatus::InProgress)]),
            StateChange::Announced("rules".to_owned()),
        ]),
        Entry::User(UserEntry::new(ItemKind::Rules, Message::user("Use tabs."))),
        Entry::User(UserEntry::prompt(vec![Block::text("Fix\nthe build.")])),
        Entry::Reply(calls),
        Entry::User(read),
        Entry::User(UserEntry::result(ToolResult::new("c2", vec![Block::text("A picture."), image], false))),
        Entry::Repair(Repair::NewMedia),
        Entry::Reply(cut),
        Entry::User(UserEntry::note("Go on.")),
        Entry::Reply(Reply::new("m", Vec::new())),
        Entry::Compaction(CompactedHistory::new(CompactionTrigger::Pressure, 900, 100, parts)),
        Entry::Reply(Reply::new("m", vec![Block::thinking("Fine.", "sig2"), Block::text("Done.")])),
        Entry::Cost(cost),
    ];
    let at = "2026-01-02T03:04:05.678Z".parse().unwrap();
    entries.into_iter().zip(0..).map(|(entry, number)| Record::new(id(number), at, entry)).collect()
}
