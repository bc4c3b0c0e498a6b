//! Hooks and hosts are shown the absolute path that a tool uses.

use std::os::unix::fs::symlink;

use agent_testkit::{Server, say};
use serde_json::{Value, json};

use crate::{
    safety::calls::{Cases, Outcome::*, *},
    support::Project,
};

const LOG: &str = r#"printf '%s\n' "$(cat)" >> "$CLAUDE_PROJECT_DIR/log""#;

fn settings(matcher: &str, hooks: &[(&str, &str)]) -> [String; 2] {
    let entry = |command| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]);
    let hooks: Value = hooks.iter().map(|(event, command)| (*event, entry(command))).collect();
    ["--settings".to_owned(), json!({"hooks": hooks}).to_string()]
}

fn logged(project: &Project) -> Vec<Value> {
    project.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_guard_holds_however_the_path_is_spelled() {
    let project = Project::new();
    project.write("db/migrations/old/1.sql", "");
    project.write("shared/keep", "");
    symlink("db/migrations", project.path("alias")).unwrap();
    symlink("db/migrations/old", project.path("deep")).unwrap();
    symlink("../../shared", project.path("db/migrations/out")).unwrap();
    let spellings = ["db/migrations/2", "./db//migrations/./2", "db/x/../migrations/2", "alias/2", "deep/../2"];
    let mut cases = Vec::from(spellings.map(|path| (write(path, "x"), Fails("hook refused"))));
    cases.extend([
        (write("db/migrations/out/2", "x"), Fails("hook refused")),
        (write("db/migrations/../free", "x"), Gives("Created db/free")),
        (write("folder/", "x"), Fails("names a folder")),
        (bash("cd db"), Gives("")),
        (write("migrations/2", "x"), Fails("hook refused")),
    ]);
    let cases = Cases(cases);
    let server = cases.server();
    let guard = settings("Write", &[("PreToolUse", "if grep -q /db/migrations/; then exit 2; fi")]);
    project.agent(&server).prompt("Go.").allow_all().args(guard).run().assert_success();
    cases.check(&server);
    assert!(!project.exists("db/migrations/2") && !project.exists("shared/2"));
}

#[test]
fn every_event_of_every_file_tool_has_the_absolute_path_and_history_keeps_the_models() {
    let project = Project::new();
    project.write("a.txt", "one");
    let calls = [
        (read("a.txt"), "file_path", "a.txt"),
        (("Edit", json!({"file_path": "./a.txt", "old_string": "one", "new_string": "2"})), "file_path", "a.txt"),
        (write("x/../b.txt", "b"), "file_path", "b.txt"),
        (
            ("NotebookEdit", json!({"notebook_path": "n.ipynb", "new_source": "", "cell_id": "1"})),
            "notebook_path",
            "n.ipynb",
        ),
        (grep("2", "a.txt"), "path", "a.txt"),
        (("Glob", json!({"pattern": "*.txt"})), "path", ""),
    ];
    let server = Server::start(calls.clone().into_iter().map(|(call, ..)| reply([call])).chain([say("Done.")]));
    let allow =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let allowing = format!("{LOG}; echo '{allow}'");
    let hooks =
        [("PreToolUse", LOG), ("PermissionRequest", &allowing), ("PostToolUse", LOG), ("PostToolUseFailure", LOG)];
    project.agent(&server).prompt("Go.").args(settings("*", &hooks)).run().assert_success();

    let inputs = logged(&project);
    assert_eq!(inputs.len(), 2 * calls.len() + 3);
    for input in &inputs {
        let (_, argument, path) = calls.iter().find(|((tool, _), ..)| input["tool_name"] == *tool).unwrap();
        assert_eq!(input["tool_input"][argument], project.path(path).to_str().unwrap().trim_end_matches('/'));
    }
    assert!(hooks.iter().all(|(event, _)| inputs.iter().any(|input| input["hook_event_name"] == *event)));
    assert!(server.request(calls.len()).contains("x/../b.txt"));
}

#[test]
fn a_path_that_a_hook_wrote_is_made_absolute_too() {
    let (project, server) = (Project::new(), Server::start([reply([write("a", "x")]), say("Done.")]));
    let input = json!({"file_path": "x/../b", "content": "y"});
    let rewrite =
        format!("echo '{}'", json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input}}));
    let hooks = settings("Write", &[("PreToolUse", &rewrite), ("PostToolUse", LOG)]);
    project.agent(&server).prompt("Go.").allow_all().args(hooks).run().assert_success();
    assert_eq!(logged(&project)[0]["tool_input"]["file_path"], json!(project.path("b")));
    assert_eq!(project.read("b"), "y");
}
