use std::io::{self, Read};

use agent_testkit::{Gate, Server, error, say};
use serde_json::{Value, json};

use crate::{
    main_job::bash,
    support::{API_KEY, Agent, Project, Run},
};

/// A retry, a command and an answer.
fn small_job(set_up: impl FnOnce(Agent<'_>) -> Agent<'_>) -> Run {
    let busy = error(500, format!("Busy with {API_KEY}")).header("retry-after-ms", 1);
    let server = Server::start([busy, bash("echo $((6 * 7))-result"), say("The answer, é.")]);
    let run = set_up(Project::new().agent(&server).prompt("A private question").allow_all()).run();
    run.assert_success();
    run
}

#[test]
fn text_is_the_answer_alone() {
    let run = small_job(|agent| agent);
    assert_eq!((&*run.stdout, &*run.stderr), ("The answer, é.\n", ""));
}

#[test]
fn json_is_one_result_or_with_verbose_a_list() {
    let [result] = &small_job(|agent| agent.json()).lines()[..] else { panic!("not one line") };
    let expected = json!({
        "type": "result", "subtype": "success", "is_error": false, "result": "The answer, é.", "num_turns": 2,
        "stop_reason": "end_turn", "terminal_reason": "completed", "permission_denials": [],
    });
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&result[name], value, "{name}"));

    let all: Vec<Value> = serde_json::from_str(&small_job(|agent| agent.json().arg("--verbose")).stdout).unwrap();
    assert_eq!((&all[0]["subtype"], &all[all.len() - 1]["type"]), (&json!("init"), &json!("result")));
}

#[test]
fn stream_json_is_each_message_in_order() {
    let run = small_job(|agent| agent.stream_json());
    let lines = run.lines();
    let kinds = lines.iter().map(|line| line["subtype"].as_str().or(line["type"].as_str()).unwrap());
    let kinds: Vec<_> = kinds.filter(|kind| *kind != "request_cost").collect();
    assert_eq!(kinds, ["init", "api_retry", "assistant", "user", "assistant", "success"]);
    assert!(lines.iter().all(|line| line["session_id"] == lines[0]["session_id"] && line["uuid"].is_string()));
    assert_eq!(run.of_type("user")[0]["tool_use_result"]["stdout"].as_str().unwrap().trim(), "42-result");
}

#[test]
fn partial_messages_arrive_while_the_reply_streams() {
    let (project, gate) = (Project::new(), Gate::new());
    let server = Server::start(say("First é").wait(&gate).say(" second"));
    let mut running = project.agent(&server).prompt("Go").stream_json().arg("--include-partial-messages").spawn();
    running.read_until(|line| line["event"]["type"] == "content_block_stop");
    gate.open();
    let events = running.wait().assert_success().of_type("stream_event");
    let text: String = events.iter().filter_map(|line| line["event"]["delta"]["text"].as_str()).collect();
    assert_eq!(text, "First é second");
}

#[test]
fn a_large_answer_reaches_a_slow_reader_whole() {
    let (project, answer) = (Project::new(), "0123456789".repeat(100_000));
    let server = Server::start(say(&answer).output_tokens(9));
    let (mut reader, writer) = io::pipe().unwrap();
    let running = project.agent(&server).prompt("Go").stdout(writer).spawn();
    let (mut printed, mut sip) = (Vec::new(), [0; 64]);
    while let count @ 1.. = reader.read(&mut sip).unwrap() {
        printed.extend_from_slice(&sip[..count]);
    }
    running.wait().assert_success();
    assert!(printed == format!("{answer}\n").as_bytes(), "{} bytes came", printed.len());
}

#[test]
fn a_closed_pipe_ends_the_run_without_a_panic() {
    let server = Server::start((1..).map(|step| bash(&format!("echo {step}"))));
    let (_, writer) = io::pipe().unwrap();
    let run = Project::new().agent(&server).prompt("Go").stream_json().stdout(writer).run();
    assert!(!run.assert_code(1).assert_stderr_has("stdout cannot be written").stderr.contains("panicked"));
}

#[test]
fn progress_is_plain_in_ci_unless_the_flag_decides() {
    for run in [small_job(|agent| agent.env("CI", "true")), small_job(|agent| agent.args(["--progress", "plain"]))] {
        run.assert_stderr_has("retry 1 of 10").assert_stderr_has("Bash echo").assert_stderr_has("out, $0.");
        assert!(run.stdout == "The answer, é.\n" && !run.stderr.contains(['\x1b', '\r']), "{run}");
    }
    assert_eq!(small_job(|agent| agent.env("CI", "true").args(["--progress", "off"])).stderr, "");
    assert_eq!(small_job(|agent| agent.env("CI", "false")).stderr, "");
}

#[test]
fn the_debug_log_holds_neither_content_nor_the_key() {
    let run = small_job(|agent| agent.arg("--debug"));
    run.assert_stderr_has("sending a request").assert_stderr_has("req_000002");
    assert_eq!(run.stdout, "The answer, é.\n");
    for private in [API_KEY, "private question", "The answer", "42-result"] {
        assert!(!run.stderr.contains(private), "{private}: {run}");
    }
    let run = small_job(|agent| agent.arg("--debug=trace").stream_json());
    assert!(!run.stderr.contains(API_KEY) && !run.stdout.contains(API_KEY), "{run}");
}
