//! Permission prompts, in one process and across a resume.

use agent_testkit::{Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    host::driver::*,
    support::{Project, Running, Signal},
};

const COUNT: &str = "echo ran >> count";

fn allow() -> Value {
    json!({"behavior": "allow"})
}

/// A run that waits for the answer to its first prompt, and that prompt.
fn asking<'a>(project: &Project, server: &'a Server) -> (Running<'a>, Value) {
    let mut host = hosted(project, server).args(ASK_HOST).spawn();
    host.send_prompt("Go");
    let asked = host.asked("can_use_tool");
    (host, asked)
}

fn resumed<'a>(project: &Project, server: &'a Server, flags: &[&str]) -> Running<'a> {
    let mut host = hosted(project, server).args(ASK_HOST).arg("--continue").args(flags).spawn();
    host.send(&control("first", json!({"subtype": "initialize"})));
    host
}

#[test]
fn an_answer_can_change_the_input_and_add_the_suggested_rule() {
    let script = [bash("echo free"), bash("touch asked"), bash("touch asked"), say("Done.")];
    let (project, server) = (Project::new(), Server::start(script));
    let (mut host, asked) = asking(&project, &server);
    let request = &asked["request"];
    assert_eq!([&request["tool_name"], &request["input"]["command"]], ["Bash", "touch asked"]);
    let answer = with(allow(), "updatedInput", json!({"command": "touch changed"}));
    host.answer(&asked, with(answer, "updatedPermissions", request["permission_suggestions"].clone()));
    assert_eq!(host.end_input().assert_success().of_type("control_request").len(), 1);
    assert!(project.exists("changed") && project.exists("asked"));
    assert_eq!(request["tool_use_id"], server.request(2).tool_results()[0].tool_use_id);
}

#[test]
fn whatever_is_not_a_clear_yes_denies() {
    let answers = [
        (json!({"subtype": "success", "response": {"behavior": "deny", "message": "NOT TODAY"}}), "NOT TODAY"),
        (json!({"subtype": "success", "response": {"behavior": "perhaps"}}), "cannot be read"),
        (json!({"subtype": "success"}), "cannot be read"),
        (json!({"subtype": "error", "error": "IT THREW"}), "IT THREW"),
    ];
    for (answer, told) in answers {
        let (project, server) = (Project::new(), Server::start([bash(COUNT), say("Done.")]));
        let (mut host, asked) = asking(&project, &server);
        let response = with(answer, "request_id", asked["request_id"].clone());
        host.send(&json!({"type": "control_response", "response": response}));
        assert_eq!(host.end_input().assert_success().result()["permission_denials"][0]["tool_name"], "Bash");
        assert_has(&server.request(1).result_texts()[0], told);
        assert!(!project.exists("count"));
    }
}

#[test]
fn a_denial_can_end_the_turn() {
    let (project, server) = (Project::new(), Server::start([bash(COUNT)]));
    let (mut host, asked) = asking(&project, &server);
    host.answer(&asked, json!({"behavior": "deny", "message": "Stop", "interrupt": true}));
    assert_eq!(host.end_input().assert_code(1).result()["terminal_reason"], "aborted_tools");
}

#[test]
fn an_interrupt_withdraws_the_prompt_and_a_late_yes_runs_nothing() {
    let (project, server) = (Project::new(), Server::start([bash(COUNT), say("Done.")]));
    let (mut host, asked) = asking(&project, &server);
    host.send(&control("stop", json!({"subtype": "interrupt"})));
    assert_eq!(host.read_type("control_cancel_request")["request_id"], asked["request_id"]);
    host.read_type("result");
    host.answer(&asked, allow());
    assert_has(host.read_system("notice"), "not open");
    assert_eq!(host.turn("Again")["result"], "Done.");
    assert!(!project.exists("count"));
}

#[test]
fn the_end_of_input_denies_the_open_prompt_and_later_ones() {
    let (project, server) = (Project::new(), Server::start([bash(COUNT), bash("touch count"), say("Done.")]));
    let result = asking(&project, &server).0.end_input().assert_success().result();
    assert_eq!(result["permission_denials"].as_array().unwrap().len(), 2);
    assert!(!project.exists("count"));
}

#[test]
fn a_host_that_never_answers_or_is_not_to_be_asked_denies() {
    for (flag, told) in [("--host-timeout=3s", "no answer"), ("--permission-prompts=none", "touch")] {
        let (project, server) = (Project::new(), Server::start([bash("touch a"), say("Done.")]));
        let result = hosted(&project, &server).args(ASK_HOST).arg(flag).spawn().turn("Go");
        assert_has(&result["permission_denials"][0]["reason"], told);
    }
}

#[test]
fn a_subagents_prompt_names_it() {
    let script = Script::new([call("Agent", json!({"description": "A job", "prompt": "THE JOB"})), say("Done.")])
        .when(|request| request.first_user_text().contains("THE JOB"), [bash(COUNT), say("Ran.")]);
    let (project, server) = (Project::new(), Server::start(script));
    let (mut host, asked) = asking(&project, &server);
    host.answer(&asked, allow());
    assert_eq!(host.end_input().assert_success().system("task_started")[0]["task_id"], asked["request"]["agent_id"]);
    assert!(project.exists("count"));
}

#[test]
fn a_prompt_that_was_open_at_the_end_is_answered_after_a_resume_once() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (project, server) = (Project::new(), Server::start([bash(COUNT), say("Done."), say("Again.")]));
        let (mut host, asked) = asking(&project, &server);
        host.signal(signal);
        host.wait();

        let mut host = resumed(&project, &server, &[]);
        let again = host.asked("can_use_tool");
        assert_eq!(
            [&again["request_id"], &again["request"]["input"]],
            [&asked["request_id"], &asked["request"]["input"]]
        );
        host.answer(&asked, allow());
        host.answer(&asked, allow());
        assert_eq!(host.end_input().assert_success().result()["result"], "Done.");

        let mut host = resumed(&project, &server, &[]);
        host.answer(&asked, allow());
        host.turn("More");
        assert!(host.end_input().assert_success().of_type("control_request").is_empty());
        assert_eq!(project.read("count"), "ran\n");
    }
}

#[test]
fn a_refusal_after_a_resume_holds_though_the_new_rules_would_allow_the_call() {
    let (project, server) = (Project::new(), Server::start([bash(COUNT), say("Done.")]));
    asking(&project, &server).0.signal(Signal::KILL);
    let mut host = resumed(&project, &server, &["--dangerously-skip-permissions"]);
    host.send_prompt("THE NEXT PROMPT");
    let asked = host.asked("can_use_tool");
    host.answer(&asked, json!({"behavior": "deny", "message": "NOT THAT"}));
    host.end_input().assert_success().result();
    assert!(server.request(1).contains("NOT THAT") && server.request(1).contains("THE NEXT PROMPT"));
    assert!(!project.exists("count"));
}

#[test]
fn a_call_that_was_allowed_before_the_end_is_not_asked_about_or_run_again() {
    let script = [bash("echo ran >> count; echo $$ > pid; exec sleep 600"), say("Done.")];
    let (project, server) = (Project::new(), Server::start(script));
    let (mut host, asked) = asking(&project, &server);
    host.answer(&asked, allow());
    project.wait_for_pid("pid");
    host.signal(Signal::KILL);
    host.wait();
    let mut host = resumed(&project, &server, &[]);
    host.send_prompt("Go on");
    assert!(host.end_input().assert_success().of_type("control_request").is_empty());
    assert_eq!(project.read("count"), "ran\n");
}

#[test]
fn a_prompt_has_the_absolute_path_before_and_after_a_resume() {
    let script = [call("Write", json!({"file_path": "./new.txt", "content": "x"})), say("Done.")];
    let (project, server) = (Project::new(), Server::start(script));
    let (mut host, asked) = asking(&project, &server);
    assert_eq!(asked["request"]["input"]["file_path"], json!(project.path("new.txt")));
    host.signal(Signal::KILL);
    host.wait();

    let mut host = resumed(&project, &server, &[]);
    let again = host.asked("can_use_tool");
    assert_eq!(again["request"]["input"], asked["request"]["input"]);
    host.answer(&again, allow());
    assert_eq!(host.end_input().assert_success().of_type("control_request").len(), 1);
    assert_eq!(project.read("new.txt"), "x");
}
