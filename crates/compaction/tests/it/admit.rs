use std::{path::Path, sync::Arc};

use agent_compaction::Compaction;
use agent_core::{message::Media, *};
use serde_json::json;

use crate::fixture::*;

fn of_kind(kind: OutputKind, text: &str) -> ToolOutput {
    let mut output = ToolOutput::text(text);
    output.kind = kind;
    output
}

async fn cap_output(compaction: &Compaction, output: ToolOutput, room: u64) -> ToolOutput {
    compaction.cap_output(&ToolUse::new("call_1", "Bash", json!({})), output, room).await
}

async fn shown(kind: OutputKind, text: &str) -> String {
    cap_output(&Compaction::default(), of_kind(kind, text), u64::MAX).await.to_text()
}

#[tokio::test]
async fn ordinary_output_stays_byte_for_byte() {
    for text in ["a\r\n\r\n\r\n\tb  \n    }\n    }\n    }\né\rx", "{\n  \"small\": 1\n}\n", "1\n1\n1\n1\n1\n1\n", ""] {
        assert_eq!(shown(OutputKind::Command, text).await, text);
    }
}

#[tokio::test]
async fn only_command_output_is_tidied() {
    let repeated = "warning: slow\n".repeat(50);
    let json = format!("[\n{}    1.50\n]", (0..500).map(|n| format!("    \"  {n}\",\n")).collect::<String>());
    let cases = [
        ("\x1b[1;31mred\x1b[0m\x1b(B \x1b]8;;file:x\x1b\\link\x1b]8;;\x07é\x1b", "red linké".to_owned()),
        ("\x1b]never ended\nnext", "\nnext".to_owned()),
        ("a\n\n \n\n\n\n\nb", "a\n\nb".to_owned()),
        (&repeated, "warning: slow\n[that line 49 more times]\n".to_owned()),
        (&json, json.replace("\n    ", "\n")),
    ];
    for (text, tidied) in cases {
        assert_eq!(shown(OutputKind::Command, text).await, tidied);
        assert_eq!(shown(OutputKind::File, text).await, text);
        assert_eq!(shown(OutputKind::Plain, text).await, text);
    }
}

#[tokio::test]
async fn limits_are_in_characters_and_for_files_in_bytes() {
    assert_eq!(shown(OutputKind::Plain, &"語".repeat(30_000)).await.len(), 90_000);
    assert!((29_000..=30_000).contains(&shown(OutputKind::Plain, &"語".repeat(30_001)).await.chars().count()));
    assert_eq!(shown(OutputKind::File, &"x".repeat(260_000)).await.len(), 260_000);
    assert!(shown(OutputKind::File, &"語".repeat(90_000)).await.len() <= 260_000);
    let set = cap_output(&Compaction::default().result_limit(1_000), ToolOutput::text(output(0, 100)), u64::MAX).await;
    assert!(set.to_text().len() <= 1_000);
}

#[tokio::test]
async fn a_cut_result_keeps_head_tail_and_media_and_names_the_whole() {
    let store = Arc::new(Store::default());
    let image = Block::Image(Media::base64("image/png", "AAAA".into()));
    let whole = output(0, 500);
    let given = ToolOutput::blocks(vec![Block::text(&whole), image.clone()]);
    let cut = cap_output(&Compaction::default().store(store.clone()), given, 3_000).await;

    let text = cut.to_text();
    assert!(text.starts_with("output 0000 line 0000") && text.contains("line 0499"));
    assert!(text.contains("characters left out. The whole is in /saved/call_1.txt"));
    assert_eq!(cut.content[1], image);
    assert!(Block::ToolResult(ToolResult::new("call_1", cut.content, false)).estimated_tokens() <= 3_000);
    assert_eq!(store.files.lock().unwrap()[Path::new("/saved/call_1.txt")], whole);
}

#[tokio::test]
async fn what_the_tool_saved_is_not_saved_again_and_a_failed_save_is_told() {
    let compaction = Compaction::default().store(Store::full());
    let mut given = ToolOutput::text(output(0, 500));
    assert!(cap_output(&compaction, given.clone(), 500).await.to_text().contains("the disk is full"));
    given.saved_at = Some("/logs/whole".into());
    assert!(cap_output(&compaction, given, 500).await.to_text().contains("/logs/whole"));
}
