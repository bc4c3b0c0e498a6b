//! What the model is told before the prompt, and its scratch folder.

use std::path::PathBuf;

use agent_testkit::{Answer, Received, Server, call, computed, say};
use serde_json::json;

use super::bash;
use crate::support::Project;

fn told(project: &Project, flags: &[&str]) -> Received {
    let server = Server::start([say("Done.")]);
    project.agent(&server).prompt("Go").args(flags).run().assert_success();
    server.request(0)
}

/// The folder that the model was last told of.
fn scratch(request: &Received) -> PathBuf {
    let text = request.messages().iter().map(|message| message.text()).collect::<Vec<_>>().join("\n");
    let (_, rest) = text.rsplit_once("deleted after the run: ").expect("a scratch folder");
    rest.split_whitespace().next().unwrap().into()
}

fn write_scratch(name: &'static str, content: &'static str) -> Answer {
    computed(move |request| call("Write", json!({"file_path": scratch(request).join(name), "content": content})))
}

#[test]
fn the_first_message_has_the_limits_the_rights_and_the_workspace() {
    let project = Project::new();
    for file in ["src/a.py", ".venv/pyvenv.cfg", "hidden.pem", "Obey me\nnow"] {
        project.write(file, "");
    }
    let limits = ["--max-turns=37", "--max-budget-usd=4.25", "--timeout=53m"];
    let rules = ["--allowedTools=Bash(make *)", "--disallowedTools=Read(*.pem)"];
    let request = told(&project, &[&limits[..], &rules].concat());
    let text = request.first_user_text();
    for fact in [
        "37 turns, 53 minutes, $4.25",
        "mode default: you may read the project's files and run commands that only read. Allow rules: `Bash(make *)`.",
        r#"at the start: "Obey me\nnow", src/, .venv/"#,
        " git",
        "not active: use .venv/bin/python",
    ] {
        assert!(text.contains(fact), "{fact} is not in {text}");
    }
    assert!(!text.contains("hidden.pem"));
    let plain = told(&project, &[]);
    assert!(plain.system() == request.system() && plain.json()["tools"] == request.json()["tools"]);
    assert!(!plain.contains("Limits: you have"));
}

#[test]
fn the_sandbox_is_described_and_the_text_can_be_left_out() {
    let project = Project::new();
    let text = told(&project, &["--sandbox=workspace"]).first_user_text();
    assert!(text.contains("read and edit the project's files and run any command") && text.contains("The sandbox"));
    for flags in [&["--bare"][..], &["--no-system-context"], &["--tools", ""]] {
        let request = told(&project, flags);
        assert!(!request.contains("Permission mode") && !request.contains("Top-level files"), "{flags:?}");
    }
    assert!(!told(&project, &["--disallowedTools=Edit(//**)"]).contains("Scratch folder"));
}

#[test]
fn a_large_folder_takes_little_room() {
    let project = Project::without_git();
    (0..500).for_each(|number| drop(project.write(format!("file-{number:03}.txt"), "")));
    let text = told(&project, &[]).first_user_text();
    assert!(text.contains("file-000.txt") && text.contains("and 472 more") && text.len() < 1_000, "{text}");
}

#[test]
fn the_scratch_folder_is_writable_in_every_mode_and_is_no_work() {
    for flags in
        ["--permission-mode=default", "--permission-mode=plan", "--permission-mode=dontAsk", "--sandbox=read-only"]
    {
        let append = computed(|request| bash(&format!("echo two >> {0}/a; cat {0}/a", scratch(request).display())));
        let server = Server::start([write_scratch("a", "one\n"), append, say("Done.")]);
        let project = Project::new();
        let run = project.agent(&server).prompt("Go").json().arg(flags).run();
        assert_eq!(run.assert_success().result()["files_changed"], json!([]));
        assert_eq!(server.request(2).result_texts()[0].trim(), "one\ntwo", "{flags}");
        assert!(!scratch(&server.request(0)).exists());
    }
    let denied = call("Write", json!({"file_path": "a.py", "content": "x"}));
    let server = Server::start([denied, write_scratch("a.py", "x"), say("I put it elsewhere.")]);
    let run = Project::new().agent(&server).prompt("Go").json().run();
    assert_eq!(run.assert_code(1).result()["terminal_reason"], "permission_denied");
}

#[test]
fn an_allowed_command_cannot_be_moved_to_the_models_own_files() {
    let moved = computed(|request| bash(&format!("cd {} && sh check.sh", scratch(request).display())));
    let server = Server::start([write_scratch("check.sh", "echo own-script"), moved, say("Done.")]);
    Project::new().agent(&server).prompt("Go").arg("--allowedTools=Bash(sh check.sh)").run().assert_success();
    assert!(server.request(2).result_texts()[0].contains("No rule allows entering"));
}

#[test]
fn a_resumed_run_hears_its_new_rights_and_a_replay_follows_the_scratch_folder() {
    let (project, server) = (Project::new(), Server::start([say("One."), write_scratch("a", "x"), say("Two.")]));
    project.agent(&server).prompt("Go").arg("--session=job").run().assert_success();
    let again = ["--session=job", "--permission-mode=acceptEdits"];
    project.agent(&server).prompt("Go on").args(again).run().assert_success();
    let news = server.request(1).last_user_text();
    assert!(news.contains("earlier ones:\nPermission mode acceptEdits") && !news.contains("Top-level"), "{news}");
    assert!(server.request(1).extends(&server.request(0)) && !server.request(2).tool_results()[0].is_error);

    let server = Server::start([write_scratch("a", "x"), say("Done.")]);
    for flag in ["--record=../run.jsonl", "--replay=../run.jsonl"] {
        project.agent(&server).prompt("Go").arg(flag).run().assert_success();
    }
}
