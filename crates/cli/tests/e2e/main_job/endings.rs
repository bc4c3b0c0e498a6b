//! Exit codes, limits and signals.

use agent_core::StopReason;
use agent_testkit::{Answer, Script, Server, call, error, hang, say};
use serde_json::json;

use crate::{
    main_job::bash,
    support::{Project, Signal, wait_until_dead},
};

#[test]
fn each_failure_has_its_exit_code_and_one_result() {
    let project = Project::new();
    for (answer, code, reason, requests) in [
        (error(400, "Wrong"), 1, "api_error", 1),
        (error(401, "Wrong key"), 1, "api_error", 1),
        (error(404, "No such model"), 1, "api_error", 1),
        (say("No").stop(StopReason::Refusal), 1, "refusal", 1),
        (Answer::new(), 1, "empty_replies", 3),
        (say(" \n"), 1, "empty_replies", 3),
        (error(429, "Slow down").header("retry-after-ms", 1), 75, "api_error", 11),
        (error(529, "Overloaded").header("retry-after-ms", 1), 75, "api_error", 11),
    ] {
        let server = Server::start(Script::always(answer));
        let run = project.agent(&server).prompt("Go").json().run();
        let result = run.assert_code(code).result();
        assert_eq!((&result["is_error"], &result["terminal_reason"]), (&json!(true), &json!(reason)), "{run}");
        assert!(result["session_id"].is_string() && result["usage"].is_object(), "{run}");
        assert_eq!((server.request_count(), server.rejections().len()), (requests, 0), "{run}");
    }
}

#[test]
fn in_text_a_failure_goes_to_stderr_with_its_request_id() {
    let server = Server::start(error(400, "Something is wrong"));
    let run = Project::new().agent(&server).prompt("Go").run();
    assert_eq!(run.assert_code(1).assert_stderr_has("Something is wrong (request req_000000)").stdout, "");
}

#[test]
fn max_turns_counts_model_calls_and_runs_the_last_one_s_tools() {
    let project = Project::new();
    let step = |n| say(format!("Step {n}")).call("Bash", json!({"command": format!("touch {n}")}));
    let server = Server::start((1..).map(step));
    let run = project.agent(&server).prompt("Go").allow_all().json().args(["--max-turns", "2"]).run();
    let result = run.assert_code(3).result();
    assert_eq!(
        json!([result["subtype"], result["num_turns"], result["last_text"]]),
        json!(["error_max_turns", 2, "Step 2"])
    );
    assert!(server.request_count() == 2 && project.exists("2"));

    let server = Server::start([step(1), say("Done")]);
    project.agent(&server).prompt("Go").allow_all().args(["--max-turns", "2"]).run().assert_success();
}

#[test]
fn the_time_limit_bounds_a_wait_for_the_api() {
    let server = Server::start(hang());
    let run = Project::new().agent(&server).prompt("Go").json().args(["--timeout", "1"]).run();
    assert_eq!(run.assert_code(3).result()["terminal_reason"], "timeout");
}

#[test]
fn a_signal_ends_the_children_and_leaves_a_result() {
    for (signal, code) in [(Signal::HUP, 129), (Signal::INT, 130), (Signal::TERM, 143)] {
        let project = Project::new();
        let server = Server::start(bash("trap '' TERM INT; sleep 600 & echo $! > pid; wait"));
        let mut running = project.agent_hearing_hangups(&server).prompt("Go").allow_all().json().spawn();
        let child = project.wait_for_pid("pid");
        running.signal(signal);
        assert_eq!(running.wait().assert_code(code).result()["terminal_reason"], "aborted_tools");
        wait_until_dead(child);
    }
}

#[test]
fn a_signal_ends_a_wait_to_retry() {
    let (project, server) = (Project::new(), Server::start(error(429, "Wait").header("retry-after", 290)));
    let mut running = project.agent(&server).prompt("Go").stream_json().spawn();
    running.read_until(|line| line["subtype"] == "api_retry");
    running.signal(Signal::TERM);
    assert_eq!(running.wait().assert_code(143).result()["terminal_reason"], "aborted_streaming");
}

#[test]
fn a_run_under_nohup_outlives_a_hang_up() {
    let hang_up = call("Bash", json!({"command": "kill -HUP $PPID"}));
    let (project, server) = (Project::new(), Server::start([hang_up, say("Done.")]));
    let nohup = crate::support::Agent::new(project.command("nohup"), &server).arg(env!("CARGO_BIN_EXE_agent"));
    assert_eq!(nohup.prompt("Go").allow_all().run().assert_success().stdout, "Done.\n");
}
