use agent_testkit::{Server, say};
use serde_json::json;

use super::driver::{FIRST, SECOND, assert_has, bash, hosted, prompt, with};
use crate::support::{Project, Running};

const SWITCH: &str = "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING";

fn turn(host: &mut Running<'_>, uuid: &str) -> String {
    host.send(&with(prompt("Go"), "uuid", uuid));
    host.read_type("result")["session_id"].as_str().unwrap().to_owned()
}

#[test]
fn files_go_back_to_a_prompt_also_after_a_resume_and_the_hosts_own_edits_stay() {
    for in_git in [true, false] {
        let project = if in_git { Project::new() } else { Project::without_git() };
        project.write("a.txt", "zero\n");
        project.write("gone.txt", "kept\n");
        if in_git {
            project.commit("Add files");
        }
        let second = bash("echo two >> a.txt; rm gone.txt; mkdir d; echo new > d/new.txt");
        let server = Server::start([bash("echo one > a.txt"), say("One."), second, say("Two."), say("Three.")]);
        let start = |flags: &[&str]| hosted(&project, &server).allow_all().env(SWITCH, "true").args(flags).spawn();
        let mut host = start(&[]);
        turn(&mut host, FIRST);
        project.write("hosts.txt", "mine\n");
        let session = turn(&mut host, SECOND);

        let files = ["a.txt", "d/new.txt", "gone.txt"].map(|file| project.path(file));
        let expected = json!({"canRewind": true, "filesChanged": files, "insertions": 1, "deletions": 2});
        assert_eq!(host.request("rewind_files", json!({"user_message_id": SECOND, "dry_run": true})), expected);
        assert_eq!(project.read("a.txt"), "one\ntwo\n");
        assert_eq!(host.request("rewind_files", json!({"user_message_id": SECOND})), expected);
        assert_eq!([project.read("a.txt"), project.read("gone.txt")], ["one\n", "kept\n"]);
        host.end_input().assert_success();

        let mut host = start(&["--resume", &session]);
        host.request("rewind_files", json!({"user_message_id": FIRST}));
        host.end_input().assert_success();
        // A resume puts recorded work back, and must know that this was undone.
        let mut host = start(&["--resume", &session]);
        host.turn("Again");
        host.end_input().assert_success();
        assert_eq!([project.read("a.txt"), project.read("hosts.txt")], ["zero\n", "mine\n"]);
        assert!(!project.exists("d"));
    }
}

#[test]
fn a_rewind_that_cannot_be_done_says_why() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let mut host = hosted(&project, &server).spawn();
    turn(&mut host, FIRST);
    assert_has(host.refusal("rewind_files", json!({"user_message_id": FIRST})), "checkpointing is not enabled");
    let answer = host.request("rewind_files", json!({"user_message_id": SECOND, "dry_run": true}));
    assert_eq!(answer["canRewind"], false);
    assert_has(&answer["error"], "no user message");
}

#[test]
fn a_rewind_that_fails_at_one_file_changes_none() {
    let project = Project::new();
    project.write("a.txt", "old\n");
    project.write("z", "old\n");
    project.commit("Add files");
    let server = Server::start([bash("echo new > a.txt; echo new > made.txt; rm z"), say("Done.")]);
    let mut host = hosted(&project, &server).allow_all().env(SWITCH, "true").spawn();
    turn(&mut host, FIRST);
    project.write("z/the-hosts", "");
    assert_has(host.refusal("rewind_files", json!({"user_message_id": FIRST})), "z cannot be rewound");
    assert_eq!([project.read("a.txt"), project.read("made.txt")], ["new\n", "new\n"]);
}
