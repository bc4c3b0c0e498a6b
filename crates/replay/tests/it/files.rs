use std::{fs, os::unix::fs::PermissionsExt};

use agent_core::{ModelErrorKind, RequestPurpose, Secrets, SubagentTask};
use agent_replay::MAX_BYTES;
use agent_testkit::say;

use super::*;

/// Never edit this file: it stands for the recordings that users keep.
const FORMAT_1: &str = include_str!("../fixtures/format-1.jsonl");

async fn play_the_fixture(file: &Path) {
    let player = Player::open(file, Surroundings::new("/builds/7"), Comparison::Exact).await.unwrap();
    let rejected = player.call(asking("Go"), &Unobserved).await.unwrap_err();
    assert_eq!(rejected.kind, ModelErrorKind::PromptTooLong { tokens: Some(300), limit: Some(200) });
    let mut summary = asking("Sum up");
    summary.purpose = RequestPurpose::Summary;
    assert_eq!(reply(&player, summary).await.message.text(), "So far, nothing.");

    let first = reply(&player, asking("Go")).await;
    assert_eq!(first.usage.context_size(), Some(100));
    let mut task = SubagentTask::default();
    task.prompt = first.message.tool_uses().next().unwrap().input["prompt"].as_str().unwrap().to_owned();
    assert_eq!(task.prompt, "Read /builds/7/a.txt");
    let report = reply(&player.subagent(&task), asking(&task.prompt)).await.message.text();
    assert_eq!(reply(&player.side_requests(), asking("Label this")).await.message.text(), "Read a file");
    assert_eq!(reply(&player, answering(&first, &report, false)).await.message.text(), "Done.");
    player.finish().unwrap();
}

#[tokio::test]
async fn a_recording_of_format_1_plays_however_it_was_saved() {
    let (_folder, file) = scratch();
    for text in [
        FORMAT_1.to_owned(),
        format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")),
        format!("\n{}", FORMAT_1.replace('\n', "\n \n")),
        FORMAT_1.trim_end().to_owned(),
    ] {
        fs::write(&file, text).unwrap();
        play_the_fixture(&file).await;
    }
}

#[tokio::test]
async fn a_last_line_that_was_cut_anywhere_costs_only_itself() {
    let (_folder, file) = scratch();
    let last = FORMAT_1.lines().last().unwrap().replace("Done.", "D\\u00e9jà \\\"vu\\\"");
    for length in 1..last.len() {
        fs::write(&file, [FORMAT_1.as_bytes(), &last.as_bytes()[..length]].concat()).unwrap();
        play_the_fixture(&file).await;
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_played_says_why() {
    let (folder, file) = scratch();
    let error = async |file: &Path| {
        Player::open(file, Surroundings::new("/a"), Comparison::Outcomes).await.err().unwrap().to_string()
    };
    for (text, expected) in [
        (String::new(), "the file is not a recording"),
        ("{\"type\":\"user\"}\n".to_owned(), "the file is not a recording"),
        ("{\"agent_recording\":2,\"folders\":7}".to_owned(), "has format 2, and this version reads up to format 1"),
        (FORMAT_1.replacen("\"turn\":1,\"sub", "\"sub", 1), "line 5 of the recording is damaged: missing field `turn`"),
    ] {
        fs::write(&file, text).unwrap();
        assert!(error(&file).await.ends_with(expected), "{}", error(&file).await);
    }
    assert_eq!(error(folder.path()).await, "the file is not a recording");
    fs::File::create(&file).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert_eq!(error(&file).await, "a recording holds 256 MiB at most");
}

#[tokio::test]
async fn a_recording_replaces_only_an_idle_recording_and_is_private() {
    let (_folder, file) = scratch();
    let refusal = async || {
        Recorder::create(ScriptedModel::new([]), &file, Surroundings::new("/a")).await.err().unwrap().to_string()
    };
    fs::write(&file, "My notes").unwrap();
    assert_eq!(refusal().await, "the file is not a recording");
    assert_eq!(fs::read_to_string(&file).unwrap(), "My notes");

    fs::write(&file, FORMAT_1).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let secrets = Secrets::new([("TOKEN".to_owned(), "quoted\"secret-0123".to_owned())]);
    let recorder = recorder(&file, Surroundings::new("/a").secrets(secrets), [say("It is quoted\"secret-0123")]).await;
    reply(&recorder, asking("A private prompt")).await;
    assert_eq!(refusal().await, "another run is recording to this file");

    let text = fs::read_to_string(&file).unwrap();
    assert_eq!(text.lines().count(), 2);
    assert!(text.contains("It is [masked:TOKEN]") && !text.contains("private"), "{text}");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
}
