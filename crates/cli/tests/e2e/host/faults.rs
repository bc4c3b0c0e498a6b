//! Hosts that die, stall or are signalled, and results too large for them.

use std::io::{BufRead, BufReader, pipe};

use agent_testkit::{Script, Server, call, hang, say};
use serde_json::json;

use crate::{
    host::driver::*,
    support::{Project, Signal, wait_until_dead},
};

const SLEEP: &str = "echo $$ > pid; exec sleep 600";

#[track_caller]
fn assert_resumes(project: &Project) {
    let server = Server::start([say("Resumed.")]);
    project.agent(&server).prompt("Go on").arg("--continue").run().assert_success();
    assert!(server.request(0).contains("THE TASK"));
}

#[test]
fn a_host_that_dies_ends_the_run_and_its_children_and_the_session_is_saved() {
    let (project, server, (reader, writer)) = (Project::new(), Server::start([bash(SLEEP)]), pipe().unwrap());
    let mut host = hosted(&project, &server).allow_all().stdout(writer).spawn();
    host.send_prompt("THE TASK");
    let pid = project.wait_for_pid("pid");
    drop(reader);
    host.end_input().assert_code(1).assert_stderr_has("the host has gone");
    wait_until_dead(pid);
    assert_resumes(&project);
}

#[test]
fn the_prompt_that_a_dead_host_left_open_is_asked_again() {
    let (project, server, (reader, writer)) = (Project::new(), Server::start([bash("touch a")]), pipe().unwrap());
    let mut host = hosted(&project, &server).args(ASK_HOST).stdout(writer).spawn();
    host.send_prompt("Go");
    assert!(BufReader::new(reader).lines().any(|line| line.unwrap().contains("can_use_tool")));
    host.end_input().assert_code(1);

    let mut host = hosted(&project, &server).args(ASK_HOST).arg("--continue").spawn();
    host.send(&control("first", json!({"subtype": "initialize"})));
    assert_eq!(host.asked("can_use_tool")["request"]["input"]["command"], "touch a");
}

#[test]
fn a_host_that_stops_reading_holds_the_run_back_and_then_ends_it() {
    let background = call("Bash", json!({"command": SLEEP, "run_in_background": true}));
    let wait = bash("until [ -s pid ]; do sleep 0.05; done");
    let rounds = (0..).map(|round| say("x".repeat(8_000)).call("Glob", json!({"pattern": format!("{round}")})));
    let (project, (_reader, writer)) = (Project::new(), pipe().unwrap());
    let server = Server::start([background, wait].into_iter().chain(rounds));
    let mut host = hosted(&project, &server).allow_all().arg("--host-timeout=3s").stdout(writer).spawn();
    host.send_prompt("THE TASK");
    let pid = project.wait_for_pid("pid");
    host.wait().assert_code(1).assert_stderr_has("took no output");
    // A pipe holds 64 KiB, and the queues on the way to it a few dozen lines.
    assert!(server.request_count() < 40, "{} requests", server.request_count());
    wait_until_dead(pid);
    assert_resumes(&project);
}

#[test]
fn a_signal_gives_the_running_turn_its_result_and_starts_no_other() {
    let (project, server) = (Project::new(), Server::start([bash(SLEEP)]));
    let mut host = hosted(&project, &server).allow_all().spawn();
    host.send_prompt("THE TASK");
    let pid = project.wait_for_pid("pid");
    host.send_prompt("Queued");
    host.signal(Signal::TERM);
    assert_eq!(host.wait().assert_code(143).result()["terminal_reason"], "aborted_tools");
    wait_until_dead(pid);
    assert_resumes(&project);
}

#[test]
fn the_time_limit_ends_a_session_whose_input_stays_open() {
    let (project, server) = (Project::new(), Server::start([hang()]));
    hosted(&project, &server).arg("--timeout=0.2").run().assert_code(3);
    let mut host = hosted(&project, &server).arg("--timeout=2").spawn();
    host.send_prompt("Go");
    host.wait().assert_code(3);
}

#[test]
fn no_line_passes_a_mebibyte_because_of_a_result_and_the_mirror_can_be_resumed() {
    // Each control character takes six bytes in JSON.
    let noise = "head -c 400000 /dev/zero | tr '\\0' '\\1'";
    let calls = call("Read", json!({"file_path": "big.pdf"}))
        .call("Bash", json!({"command": format!("{noise}; {noise} >&2")}))
        .call("Bash", json!({"command": format!("{noise}; exit 1")}))
        .call("Read", json!({"file_path": "big.txt", "limit": 1}))
        .call("Edit", json!({"file_path": "big.txt", "old_string": "first", "new_string": "1st"}));
    let (project, server) = (Project::new(), Server::start(Script::new([calls, say("Done."), say("Resumed.")])));
    project.write("big.pdf", format!("%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%{}\n%%EOF\n", "x".repeat(2 << 20)));
    project.write("big.txt", format!("first\n{}", "some line\n".repeat(200_000)));
    let mut host = hosted(&project, &server).allow_all().args(["--session-mirror", "--include-hook-events"]).spawn();
    let hook = json!([{"hookCallbackIds": ["mine"]}]);
    host.request("initialize", json!({"hooks": {"PostToolUse": hook, "PostToolUseFailure": hook}}));
    host.send_prompt("Go");
    for _ in 0..5 {
        let asked = host.asked("hook_callback");
        host.answer(&asked, json!({}));
    }
    let run = host.end_input();
    let longest = run.assert_success().stdout.lines().map(str::len).max().unwrap();
    assert!(longest < 1 << 20 && server.request(1).bytes().len() > 2 << 20, "{longest}");

    let copy: String =
        run.of_type("transcript_mirror").iter().map(|line| format!("{}\n", line["entries"][0])).collect();
    let copy = project.write(project.outside("copy.jsonl"), copy);
    project.agent(&server).prompt("Go on").arg("--resume").arg(copy).run().assert_success();
    assert_eq!(server.request(2).all_tool_results().len(), 5);
}
