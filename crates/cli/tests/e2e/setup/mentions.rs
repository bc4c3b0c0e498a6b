//! A file that is named with `@` counts as read.

use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::{setup::from_windows, support::Project};

fn edit() -> Answer {
    call("Edit", json!({"file_path": "src/a.txt", "old_string": "old", "new_string": "new"}))
}

#[test]
fn an_attached_file_can_be_edited_at_once_and_brings_its_folders_rules() {
    let skill = call("Skill", json!({"skill": "mend"}));
    for (prompt, before) in [("Mend @src/a.txt", None), ("/mend", None), ("Go", Some(skill))] {
        let project = Project::new();
        project.write("src/a.txt", from_windows("old\n"));
        project.write("src/CLAUDE.md", "THE FOLDER'S RULE");
        project.write(".claude/commands/mend.md", "Mend @src/a.txt");
        let editing = usize::from(before.is_some());
        let server = Server::start(before.into_iter().chain([edit(), say("Done.")]).collect::<Vec<_>>());
        project.agent(&server).prompt(prompt).allow_all().run().assert_success();
        assert_eq!(project.read("src/a.txt"), from_windows("new\n"), "{prompt}");
        assert!(server.request(editing).contains("THE FOLDER'S RULE"), "{prompt}");
    }
}

#[test]
fn an_attached_file_that_has_changed_since_can_still_be_edited() {
    let project = Project::new();
    project.write("src/a.txt", "old");
    let server = Server::start([say("Seen."), edit(), say("Done.")]);
    project.agent(&server).prompt("See @src/a.txt").run().assert_success();
    project.write("src/a.txt", "old, and more");
    project.agent(&server).prompt("Mend it").arg("--continue").allow_all().run().assert_success();
    assert_eq!(project.read("src/a.txt"), "new, and more");
}
