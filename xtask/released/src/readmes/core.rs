use agent_core::{Block, Entry, History, Record, Reply, ToolUse, UserEntry};

fn main() {
    let call = ToolUse::new("call_1", "Bash", serde_json::json!({"command": "make"}));
    let mut history = History::default();
    history.apply(&Record::now(Entry::User(UserEntry::prompt(vec![Block::text("Build it.")]))));
    history.apply(&Record::now(Entry::Reply(Reply::new("some-model", vec![Block::ToolUse(call)]))));
    history.apply(&Record::now(Entry::User(UserEntry::prompt(vec![Block::text("Go on.")]))));

    assert!(history.messages()[2].tool_results().all(|result| result.is_error));
}
