use std::{
    collections::HashMap,
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    sync::{Arc, Mutex},
};

use agent_core::{Entry, History, Id, Journal, StateChange, SubagentTask};
use agent_session::{Error, Start, read};
use serde_json::{Value, json};

use crate::sample::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.jsonl");

fn request_bytes(history: &History) -> String {
    let messages: String = history.messages().iter().map(|message| message.content_json()).collect();
    messages + history.prefix().unwrap().tools_json()
}

#[tokio::test]
async fn every_record_comes_back_and_gives_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let (store, records) = (store(folder.path()), conversation());
    let opened = store.resume(stored(&store, &records).await, Vec::new()).await.unwrap();
    assert_eq!((&opened.records, opened.start, &opened.damage), (&records, Start::Resumed, &None));
    assert_eq!(request_bytes(&opened.records.iter().collect()), request_bytes(&records.iter().collect()));
}

/// The fixture was written by the first release. Never regenerate it.
#[tokio::test]
async fn a_session_of_format_1_opens() {
    let transcript = read(FIXTURE, None, Vec::new()).await.unwrap();
    assert_eq!((transcript.id, &transcript.damage), (id(100), &None));
    assert_eq!(transcript.records, conversation());
    let history: History = transcript.records.iter().collect();
    let texts: Vec<_> = history.messages().iter().map(|message| message.text()).collect();
    assert_eq!(texts, ["Use tabs.", "Fix\nthe build.", "So far, little.", "Looking.", "", "", "Done."]);
}

#[tokio::test]
async fn lines_have_the_shape_that_other_programs_read() {
    let folder = tempfile::tempdir().unwrap();
    let (store, records) = (store(folder.path()), conversation());
    let path = stored(&store, &records[..5]).await;
    store.resume(&path, Vec::new()).await.unwrap().journal.append(&records[5..]).await.unwrap();

    let lines = lines(&path);
    for pair in lines.windows(2) {
        let is_boundary = pair[1]["subtype"] == "compact_boundary";
        assert_eq!(pair[1][if is_boundary { "logicalParentUuid" } else { "parentUuid" }], pair[0]["uuid"]);
        assert_eq!(pair[1]["parentUuid"].is_null(), is_boundary);
    }
    for line in lines.iter().filter(|line| line["type"] == "assistant") {
        assert!(line["requestId"].is_string() && line["message"]["id"] != "");
        assert!(line.get("costUSD").is_none_or(Value::is_number));
        assert_eq!(line["timestamp"], "2026-01-02T03:04:05.678Z");
    }
    let at = lines.iter().position(|line| line["subtype"] == "compact_boundary").unwrap();
    let kept = [id(2), id(3), id(4), id(4).of_block(1), id(4).of_block(2), id(4).of_block(3), id(5), id(6)];
    let preserved = json!({"anchorUuid": lines[at + 1]["uuid"], "uuids": kept});
    assert_eq!(lines[at]["compactMetadata"]["preservedMessages"], preserved);
    assert_eq!(lines[at + 1]["isCompactSummary"], true);
}

#[tokio::test]
async fn a_copy_whose_lines_have_new_uuids_gives_the_same_records() {
    let folder = tempfile::tempdir().unwrap();
    let mut renamed = HashMap::new();
    let mut text = "\u{feff}".to_owned();
    for mut line in lines(FIXTURE.as_ref()) {
        for key in ["uuid", "parentUuid"] {
            if let Some(uuid) = line[key].as_str() {
                line[key] = json!(renamed.entry(uuid.to_owned()).or_insert_with(Id::random));
            }
        }
        text += &format!("{line}\r\n");
    }
    let path = folder.path().join("artifact.jsonl");
    std::fs::write(&path, text + r#"{"type":"tag","tag":"x"}"#).unwrap();
    let opened = store(folder.path()).resume(&path, Vec::new()).await.unwrap();
    assert_eq!((opened.journal.id(), opened.start, opened.damage), (id(100), Start::Resumed, None));
    assert_eq!(opened.records, conversation());
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    let path = stored(&store, &conversation()).await;
    let text = std::fs::read_to_string(&path).unwrap() + r#"{"type":"future","agentFormat":12,"uuid":"u"}"#;
    std::fs::write(&path, &text).unwrap();
    let error = store.resume(&path, Vec::new()).await.unwrap_err();
    assert!(matches!(error, Error::NewerFormat { version: 12, .. }) && error.to_string().contains("version 12"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
}

#[tokio::test]
async fn a_path_that_is_not_text_does_not_fail_the_append() {
    let folder = tempfile::tempdir().unwrap();
    let told = StateChange::Announced("x".to_owned());
    let mut record = prompt("");
    record.entry = Entry::State(vec![StateChange::Cwd(OsStr::from_bytes(b"/\xff").into()), told.clone()]);
    let path = stored(&store(folder.path()), &[record]).await;
    assert_eq!(read(path, None, Vec::new()).await.unwrap().records[0].entry, Entry::State(vec![told]));
}

#[tokio::test]
async fn subagents_get_private_files_and_the_mirror_gets_every_line() {
    let folder = tempfile::tempdir().unwrap();
    let mirrored = Arc::new(Mutex::new(HashMap::<_, String>::new()));
    let copies = mirrored.clone();
    let journal = store(folder.path())
        .with_mirror(move |path, lines| *copies.lock().unwrap().entry(path.to_owned()).or_default() += lines)
        .start();
    let task = |id: &str| {
        let mut task = SubagentTask::default();
        (task.id, task.call_id, task.kind) = (id.to_owned(), "c1".to_owned(), "scout".to_owned());
        task
    };
    let inner = journal.subagent(&task("a1")).subagent(&task("a2"));
    let tie = json!({"agentType": "scout", "toolUseId": "c1", "parentAgentId": "a1", "type": "agent_metadata"});
    for (journal, first) in [(&journal, String::new()), (&inner, format!("{tie}\n"))] {
        journal.append(&[prompt("Look.")]).await.unwrap();
        journal.sync().await.unwrap();
        let path = journal.path().unwrap();
        assert_eq!(mirrored.lock().unwrap()[&path], first + &std::fs::read_to_string(&path).unwrap());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let subagents = folder.path().join(journal.id().to_string()).join("subagents");
    assert_eq!(subagents.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(lines(&subagents.join("agent-a2.jsonl"))[0]["isSidechain"], true);
    let meta = json!({"agentType": "scout", "toolUseId": "c1", "parentAgentId": "a1"});
    assert_eq!(lines(&subagents.join("agent-a2.meta.json")), [meta]);
}

#[tokio::test]
async fn a_call_whose_arguments_were_unreadable_stays_so() {
    let mut call = agent_core::ToolUse::new("c1", "Bash", serde_json::json!({}));
    call.input_error = Some("cut short".to_owned());
    let content = vec![agent_core::Block::text("Now:"), agent_core::Block::ToolUse(call)];
    let record = agent_core::Record::now(agent_core::Entry::Reply(agent_core::Reply::new("m", content)));
    let folder = tempfile::tempdir().unwrap();
    let journal = crate::sample::store(folder.path()).start();
    journal.append(std::slice::from_ref(&record)).await.unwrap();
    let read = agent_session::read(journal.path().unwrap(), None, Vec::new()).await.unwrap();
    assert_eq!(read.records[0].entry, record.entry);
}
