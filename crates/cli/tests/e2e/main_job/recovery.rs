//! Broken replies, retry and fallback.

use agent_testkit::{Answer, Fault, Framing, Received, Script, Server, call, error, hang, raw, reset, say, think};
use serde_json::json;

use crate::{main_job::bash, support::Project};

fn is_opus(request: &Received) -> bool {
    request.model().contains("opus")
}

#[test]
fn nothing_of_a_broken_reply_runs_or_enters_history() {
    let project = Project::new();
    let write = || say("DISCARDED").call("Write", json!({"file_path": project.path("x"), "content": "long enough"}));
    for broken in [
        write().fail_mid_block(Fault::Eof),
        write().fail(Fault::Eof),
        write().fail(Fault::Reset),
        write().fail(Fault::Garbage),
        write().fail(Fault::Error(529)),
        reset(),
        raw(200, "text/html", "<html>Sign in</html>"),
        raw(502, "text/html", "<html>Bad gateway</html>"),
    ] {
        let server = Server::start([broken, say("Done")]);
        let run = project.agent(&server).prompt("Go").allow_all().stream_json().run();
        assert_eq!(run.assert_success().system("api_retry").len(), 1, "{run}");
        assert!(!project.exists("x") && !run.stdout.contains("DISCARDED"), "{run}");
        assert_eq!(server.request(1).bytes(), server.request(0).bytes());
    }
}

#[test]
fn silence_before_or_inside_a_reply_is_retried() {
    let silent = [hang(), Answer::new().fail(Fault::Stall)];
    let server = Server::start(silent.into_iter().chain(std::iter::repeat(say("Done"))));
    let run = Project::new().agent(&server).prompt("Go").stream_json().env("API_TIMEOUT_MS", "1000").run();
    let retries = run.assert_success().system("api_retry");
    assert!(retries.len() >= 2 && retries.iter().all(|it| it["message"].to_string().contains("timed out")), "{run}");
}

#[test]
fn a_wait_that_passes_the_time_limit_is_not_begun() {
    let server = Server::start(error(429, "Wait").header("retry-after", 290));
    let run = Project::new().agent(&server).prompt("Go").json().args(["--timeout", "280"]).run();
    assert_eq!(run.assert_code(75).result()["api_error_status"], 429);
}

#[test]
fn a_fallback_serves_the_rest_of_the_turn_and_is_named() {
    let project = Project::new();
    for (status, attempts) in [(404, 1), (529, 3), (500, 5), (429, 5)] {
        let failing = Script::always(error(status, "No").header("retry-after-ms", 1));
        let server = Server::start(Script::new([bash("true"), say("Done")]).when(is_opus, failing));
        let agent = project.agent(&server).prompt("Go").allow_all().stream_json().env("CLAUDE_CODE_MAX_RETRIES", "4");
        let run = agent.args(["--fallback-model", "sonnet"]).run();
        assert!(run.assert_success().result()["modelUsage"]["claude-sonnet-5-6"].is_object(), "{run}");
        assert_eq!((run.system("model_fallback").len(), server.request_count()), (1, attempts + 2), "{run}");
    }
}

#[test]
fn the_first_choice_among_the_fallbacks_hides_none_of_them() {
    let server = Server::start(Script::new([say("Done")]).when(is_opus, error(404, "Gone")));
    Project::new().agent(&server).prompt("Go").args(["--fallback-model", "sonnet,opus"]).run().assert_success();
}

#[test]
fn thinking_that_the_fallback_rejects_is_dropped_once_and_for_good() {
    let opus = [think("Signed by Opus").call("Bash", json!({"command": "true"})), error(404, "Gone")];
    let rejection = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
    let server = Server::start(Script::new([rejection, bash("echo"), say("Done")]).when(is_opus, opus));
    Project::new().agent(&server).prompt("Go").allow_all().args(["--fallback-model", "sonnet"]).run().assert_success();
    let holds_thinking: Vec<_> = server.requests().iter().map(|request| request.contains("Signed by Opus")).collect();
    assert_eq!(holds_thinking, [false, true, true, false, false]);
}

#[test]
fn blank_text_and_unsigned_thinking_are_not_sent_back() {
    let odd = think("Unsigned").say("").say(" \n").call("Bash", json!({"command": "echo €"}));
    let server = Server::start([odd.overlapping().framed(Framing::CrLf).split_every(5), say("Done")]);
    Project::new().agent(&server).prompt("Go").allow_all().run().assert_success();
    assert_eq!(server.request(1).messages()[1].content().len(), 1);
    assert_eq!(server.request(1).result_texts()[0].trim(), "€");
}

#[test]
fn a_reply_cut_at_max_tokens_is_asked_for_again_with_more_room() {
    let project = Project::new();
    let long = call("Write", json!({"file_path": project.path("x"), "content": "whole"})).output_tokens(40_000);
    let server = Server::start([long.clone(), long, say("Done")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    assert_eq!((server.request(0).max_tokens(), server.request(1).max_tokens()), (32_000, 128_000));
    assert_eq!(project.read("x"), "whole");
}
