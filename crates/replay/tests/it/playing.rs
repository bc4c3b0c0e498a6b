use agent_core::{ModelErrorKind, Money, RequestPurpose, SubagentTask};
use agent_testkit::{call, error, say, think};
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_reply_comes_back_whole_and_free() {
    let (_folder, file) = scratch();
    let answer = think("Hm.").say("Look.").call("Read", json!({"file_path": "a"})).call_raw("Read", "{broken");
    let mut recorded = reply(&recorder(&file, Surroundings::new("/a"), [answer]).await, asking("Go")).await;
    assert!(recorded.message.tool_uses().last().unwrap().input_error.is_some());

    (recorded.cost, recorded.request_id) = (Some(Money::ZERO), None);
    assert_eq!(reply(&player(&file, "/a").await, asking("Other words")).await, recorded);
}

#[tokio::test]
async fn only_whole_folders_are_moved_and_each_once() {
    let cases = [
        ("/app/src/a.rs", "/app/new/src/a.rs"),
        ("cd '/app' && ls /app/x /app", "cd '/app/new' && ls /app/new/x /app/new"),
        ("It is in /app.", "It is in /app/new."),
        ("file:///app/é", "file:///app/new/é"),
        ("/app/.out/b.log", "/saved/b.log"),
        ("/apple /app-2 /app.rs /usr/app ./app é/app", "/apple /app-2 /app.rs /usr/app ./app é/app"),
    ];
    for (recorded, expected) in cases {
        let (_folder, file) = scratch();
        let then = Surroundings::new("/app").folder("outputs", "/app/.out");
        reply(&recorder(&file, then, [call("Bash", json!({"command": [recorded]}))]).await, asking("Go")).await;

        let now = Surroundings::new("/app/new").folder("outputs", "/saved");
        let moved = reply(&Player::open(&file, now, Comparison::Outcomes).await.unwrap(), asking("Go")).await;
        assert_eq!(moved.message.tool_uses().next().unwrap().input["command"][0], expected);
    }
}

#[tokio::test]
async fn results_are_compared_as_closely_as_asked() {
    let (_folder, file) = scratch();
    let surroundings = |root| Surroundings::new(root).volatile_tokens(|word| word.starts_with("job"));
    let recorder = recorder(&file, surroundings("/a"), [call("Bash", json!({})), say("Stop job1, not job11.")]).await;
    let first = reply(&recorder, asking("Go")).await;
    reply(&recorder, answering(&first, "job1 runs in /a", false)).await;

    for (comparison, output, failed, expected) in [
        (Comparison::Exact, "job2 runs in /b", false, "Stop job2, not job11."),
        (Comparison::Outcomes, "job2 is slow", false, "Stop job2, not job11."),
        (Comparison::Exact, "job2 is slow", false, "gave other output in the recording. It gave: job2 is slow"),
        (Comparison::Outcomes, "No room", true, "succeeded in the recording, and failed now. It gave: No room"),
    ] {
        let player = Player::open(&file, surroundings("/b"), comparison).await.unwrap();
        reply(&player, asking("Go")).await;
        let outcome = player.call(answering(&first, output, failed), &Unobserved).await;
        assert_eq!(player.finish().is_ok(), outcome.is_ok());
        let text = outcome.map_or_else(|error| error.message, |reply| reply.message.text());
        assert!(text.ends_with(expected), "{text}");
    }
}

#[tokio::test]
async fn an_error_that_the_loop_recovers_from_keeps_its_kind() {
    let (_folder, file) = scratch();
    let script = [error(400, "prompt is too long: 300 tokens > 200 maximum"), error(529, "Overloaded")];
    let recorder = recorder(&file, Surroundings::new("/a"), script).await;
    let too_long = recorder.call(asking("Go"), &Unobserved).await.unwrap_err().kind;
    assert!(matches!(too_long, ModelErrorKind::PromptTooLong { .. }));
    recorder.call(asking("Go"), &Unobserved).await.unwrap_err();

    let player = player(&file, "/a").await;
    assert_eq!(player.call(asking("Go"), &Unobserved).await.unwrap_err().kind, too_long);
    assert!(player.call(asking("Go"), &Unobserved).await.unwrap_err().is_transient());
    player.finish().unwrap();
}

#[tokio::test]
async fn a_subagent_is_known_by_its_call_or_by_its_prompt() {
    let task = |call_id: &str, prompt: &str| {
        let mut task = SubagentTask::default();
        (task.call_id, task.prompt, task.kind) = (call_id.to_owned(), prompt.to_owned(), "helper".to_owned());
        task
    };
    let (_folder, file) = scratch();
    let recorder = recorder(&file, Surroundings::new("/a"), ["1", "2", "3", "4"].map(say)).await;
    for (call, prompt) in [("c1", "Same"), ("c2", "Same"), ("c3", "Read /a/x"), ("c4", "At 12:00")] {
        reply(&recorder.subagent(&task(call, prompt)), asking(prompt)).await;
    }

    let player = player(&file, "/b").await;
    for (call, prompt, expected) in [("c4", "At 12:01", "4"), ("new", "Read /b/x", "3"), ("c2", "Same", "2")] {
        assert_eq!(reply(&player.subagent(&task(call, prompt)), asking(prompt)).await.message.text(), expected);
    }
    let unused = player.end_turn().unwrap_err();
    assert_eq!(unused.location, "at the start of the helper subagent of call c1");
    assert_eq!(unused.difference, "it ended, but the recording has 1 more reply, from line 2.");
}

#[tokio::test]
async fn side_requests_may_come_in_any_order_or_not_at_all() {
    let with = |purpose, text| {
        let mut request = asking(text);
        request.purpose = purpose;
        request
    };
    let (_folder, file) = scratch();
    let recorder =
        recorder(&file, Surroundings::new("/a"), ["cats", "dogs", "label", "summary", "main"].map(say)).await;
    reply(&recorder.side_requests(), asking("Search cats")).await;
    reply(&recorder.side_requests(), asking("Search dogs")).await;
    for purpose in [RequestPurpose::Background, RequestPurpose::Summary, RequestPurpose::Main] {
        reply(&recorder, with(purpose, "Go")).await;
    }

    let player = player(&file, "/a").await;
    assert_eq!(reply(&player, asking("Go")).await.message.text(), "main");
    assert_eq!(reply(&player.side_requests(), asking("Search dogs")).await.message.text(), "dogs");
    assert_eq!(reply(&player, with(RequestPurpose::Summary, "Go")).await.message.text(), "summary");
    player.call(with(RequestPurpose::Summary, "Go"), &Unobserved).await.unwrap_err();
    player.finish().unwrap();
}

#[tokio::test]
async fn replies_to_a_later_prompt_are_not_due_before_it() {
    let (_folder, file) = scratch();
    let recorder = recorder(&file, Surroundings::new("/a"), ["1", "2"].map(say)).await;
    for _ in 0..2 {
        reply(&recorder, asking("Go")).await;
        recorder.end_turn().unwrap();
    }

    let stops_early = player(&file, "/a").await;
    reply(&stops_early, asking("Go")).await;
    stops_early.end_turn().unwrap();
    stops_early.finish().unwrap_err();

    let runs_on = player(&file, "/a").await;
    reply(&runs_on, asking("Go")).await;
    let error = runs_on.call(asking("Go"), &Unobserved).await.unwrap_err();
    assert!(error.message.contains("after reply 1 of the main conversation (line 2 of the recording)"), "{error}");
}
