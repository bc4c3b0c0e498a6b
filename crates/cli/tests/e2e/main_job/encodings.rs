//! Changes to files that are not UTF-8.

use std::fs;

use agent_core::text_of;
use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::support::Project;

/// A line of Japanese whose second character ends in the byte of a backslash, then a line of ASCII.
const SHIFT_JIS: &[u8] = b"\x90\xdd\x95\x5c\nold\n";
const WINDOWS_1252: &[u8] = b"<p>caf\xe9</p>\n";

fn edit(old: &str, new: &str) -> Answer {
    call("Edit", json!({"file_path": "a.ipynb", "old_string": old, "new_string": new}))
}

fn write(path: &str, content: &str) -> Answer {
    call("Write", json!({"file_path": path, "content": content}))
}

/// The file after the model has read and changed it, and what the model was told.
fn change(content: &[u8], change: Answer) -> (Vec<u8>, String) {
    let project = Project::new();
    let path = project.write("a.ipynb", content);
    let server = Server::start([call("Read", json!({"file_path": path})), change, say("Done.")]);
    project.agent(&server).prompt("Go").allow_all().run().assert_success();
    assert!(!project.exists("copy"));
    (fs::read(path).unwrap(), text_of(&server.request(2).tool_results()[0].content))
}

#[test]
fn a_change_that_could_damage_text_is_refused_with_its_cause() {
    let cell = json!({"notebook_path": "a.ipynb", "new_source": "", "edit_mode": "insert", "cell_type": "code"});
    for (content, call, cause) in [
        (SHIFT_JIS, edit("old", "新"), "is not UTF-8"),
        (SHIFT_JIS, edit("\\", "/"), "inside a character"),
        (b"\xc3\xa9\xe9 old", edit("é", "e"), "is not UTF-8"),
        (WINDOWS_1252, edit("caf\u{fffd}", "tea"), "not UTF-8"),
        (WINDOWS_1252, write("a.ipynb", "<b>caf\u{fffd}</b>"), "is not UTF-8"),
        (WINDOWS_1252, write("a.ipynb", "<b>café</b>"), "is not UTF-8"),
        (WINDOWS_1252, write("a.ipynb", "<b>caf</b>"), "is not UTF-8"),
        (WINDOWS_1252, write("copy", "<p>caf\u{fffd}</p>"), "U+FFFD"),
        (b"{\"cells\": [], \"title\": \"caf\xe9\"}", call("NotebookEdit", cell), "is not UTF-8"),
    ] {
        let (after, told) = change(content, call);
        assert!(after == content && told.contains(cause), "{cause}: {told}");
    }
}

#[test]
fn a_change_that_cannot_damage_text_is_made() {
    assert_eq!(change(SHIFT_JIS, edit("old", "new")).0, b"\x90\xdd\x95\x5c\nnew\n");
    assert_eq!(change(WINDOWS_1252, edit("</p>", "s</p>")).0, b"<p>caf\xe9s</p>\n");
    assert_eq!(change("a \u{fffd}".as_bytes(), write("a.ipynb", "é \u{fffd}")).0, "é \u{fffd}".as_bytes());
}
