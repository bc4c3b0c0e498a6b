use std::path::Path;

use agent_core::{Block, History, Journal};
use agent_session::{Opened, Start, read};
use serde_json::{Value, json};

use crate::sample::*;

fn line(kind: &str, number: u128, parent: Option<u128>, message: Value) -> Value {
    json!({"parentUuid": parent.map(id), "type": kind, "uuid": id(number), "cwd": "/there", "message": message})
}

fn user(number: u128, parent: Option<u128>, text: &str) -> Value {
    line("user", number, parent, json!({"role": "user", "content": text}))
}

fn block(number: u128, parent: u128, message: &str, block: Value) -> Value {
    line(
        "assistant",
        number,
        Some(parent),
        json!({"id": message, "model": "m", "stop_reason": null, "content": [block]}),
    )
}

fn say(number: u128, parent: u128, text: &str) -> Value {
    block(number, parent, text, json!({"type": "text", "text": text}))
}

fn result(number: u128, parent: u128, call: &str) -> Value {
    let content = json!([{"type": "tool_result", "tool_use_id": call, "content": "ok"}]);
    line("user", number, Some(parent), json!({"role": "user", "content": content}))
}

fn with(mut line: Value, key: &str, value: Value) -> Value {
    line[key] = value;
    line
}

async fn resumed(folder: &Path, lines: &[Value]) -> Opened<History> {
    let path = folder.join(format!("{}.jsonl", id(100)));
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    std::fs::write(&path, &text).unwrap();
    let opened = store(folder).resume(&path, History::default()).await.unwrap();
    assert_eq!(opened.start, Start::Forked);
    let copy = read(opened.journal.path().unwrap(), None, History::default()).await.unwrap().records;
    assert_eq!(copy.items(), opened.records.items());
    opened.journal.append(&[prompt("More.")]).await.unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    opened
}

fn outline(history: &History) -> Vec<String> {
    let word = |block: &Block| match block {
        Block::ToolUse(call) => format!("call {}", call.id),
        Block::ToolResult(result) => format!("result {} {}", result.tool_use_id, result.is_error),
        _ => block.as_text().unwrap_or("?").to_owned(),
    };
    history.messages().iter().map(|message| message.content().iter().map(word).collect::<Vec<_>>().join(", ")).collect()
}

#[tokio::test]
async fn the_last_branch_is_read_with_its_parallel_results() {
    let folder = tempfile::tempdir().unwrap();
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "Read", "input": {}});
    let lines = [
        json!({"type": "queue-operation"}),
        user(1, None, "Start."),
        say(2, 1, "Abandoned."),
        line("attachment", 3, Some(1), Value::Null),
        block(4, 3, "m1", call("a")),
        block(5, 4, "m1", call("b")),
        result(6, 4, "a"),
        result(7, 5, "b"),
        with(say(8, 7, "API Error"), "isApiErrorMessage", json!(true)),
        say(9, 8, "Done."),
        with(user(10, None, "Aside."), "isSidechain", json!(true)),
    ];
    let history = resumed(folder.path(), &lines).await.records;
    assert_eq!(outline(&history), ["Start.", "call a, call b", "result a false", "result b false", "Done."]);
    assert_eq!(history.state().root.as_deref(), Some(Path::new("/there")));
}

#[tokio::test]
async fn a_compaction_gives_its_summary_and_what_it_kept() {
    for parent_of_next in [6, 4] {
        let folder = tempfile::tempdir().unwrap();
        let metadata = json!({"preservedMessages": {"anchorUuid": id(6), "uuids": [id(3), id(4)]}});
        let boundary = with(line("system", 5, None, Value::Null), "subtype", json!("compact_boundary"));
        let lines = [
            user(1, None, "Old."),
            say(2, 1, "Older."),
            user(3, Some(2), "Kept."),
            say(4, 3, "Kept too."),
            with(boundary, "compactMetadata", metadata),
            with(user(6, Some(5), "Summary."), "isCompactSummary", json!(true)),
            user(7, Some(parent_of_next), "Next."),
        ];
        assert_eq!(outline(&resumed(folder.path(), &lines).await.records), ["Summary.", "Kept.", "Kept too.", "Next."]);
    }
}

#[tokio::test]
async fn a_damaged_line_does_not_cut_the_branch() {
    let folder = tempfile::tempdir().unwrap();
    let opened = resumed(folder.path(), &[user(1, None, "Start."), json!("noise"), say(3, 2, "Done.")]).await;
    assert_eq!(outline(&opened.records), ["Start.", "Done."]);
    assert_eq!(opened.damage.unwrap().first_line, 2);
}

#[tokio::test]
async fn a_session_of_ours_that_another_program_went_on_with_is_forked() {
    let folder = tempfile::tempdir().unwrap();
    let mut lines = lines(&stored(&store(folder.path()), &conversation()[..4]).await);
    lines.push(say(50, 3, "Theirs."));
    assert_eq!(outline(&resumed(folder.path(), &lines).await.records), ["Use tabs.", "Fix\nthe build.", "Theirs."]);
}
