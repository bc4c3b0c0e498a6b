use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use agent_core::{ToolResult, text_of};
use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::support::Project;

/// Reads the file, then makes these edits in one reply.
fn edit(project: &Project, path: &Path, edits: &[(&str, &str)]) -> Vec<ToolResult> {
    let edits = edits.iter().fold(Answer::new(), |answer, (old, new)| {
        answer.call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
    });
    let server = Server::start([call("Read", json!({"file_path": path})), edits, say("Done")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    server.request(2).tool_results()
}

#[test]
fn an_edit_changes_only_the_matched_bytes() {
    let project = Project::new();
    let path = project.write("a.txt", b"\xef\xbb\xbfcaf\xe9\r\n\tone\r\n\ttwo\r\nend");
    edit(&project, &path, &[("one\n\ttwo", "$$\n\t$1")]);
    assert_eq!(fs::read(path).unwrap(), b"\xef\xbb\xbfcaf\xe9\r\n\t$$\r\n\t$1\r\nend");
}

#[test]
fn no_match_or_several_change_nothing() {
    let (project, before) = (Project::new(), "same\nsame\n\tlet x = 1;\n");
    let results = edit(&project, &project.write("a.txt", before), &[("gone", "x"), ("same", "x"), ("  let x", "x")]);
    assert!(results.iter().all(|result| result.is_error));
    assert!(text_of(&results[2].content).contains("space"), "{results:?}");
    assert_eq!(project.read("a.txt"), before);
}

#[test]
fn edits_land_in_order_and_keep_the_mode_and_the_links() {
    let project = Project::new();
    let script = project.write_script("run.sh", "echo one");
    fs::hard_link(&script, project.path("hard")).unwrap();
    symlink("run.sh", project.path("soft")).unwrap();
    edit(&project, &project.path("soft"), &[("one", "two"), ("two", "three")]);
    assert_eq!([project.read("run.sh"), project.read("hard")], ["#!/bin/sh\necho three\n"; 2]);
    assert!(project.path("soft").is_symlink());
    assert_eq!(fs::metadata(script).unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn a_huge_line_is_cut_and_a_pipe_is_refused() {
    let project = Project::new();
    let line = project.write("line.txt", "x".repeat(20 << 20));
    assert!(project.command("mkfifo").arg("pipe").status().unwrap().success());
    let reads = call("Read", json!({"file_path": line})).call("Read", json!({"file_path": project.path("pipe")}));
    let server = Server::start([reads, say("Done")]);
    project.agent(&server).prompt("Go").run().assert_success();
    assert!(server.request(1).bytes().len() < 300_000);
    assert!(server.request(1).tool_results()[1].is_error);
}
