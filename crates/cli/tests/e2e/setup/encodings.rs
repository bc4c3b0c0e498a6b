//! Text is never misread in silence, whatever its encoding and however it was typed.

use agent_testkit::{Server, say};
use serde_json::json;

use crate::{setup::bash, support::Project};

const LATIN_1: &[u8] = b"{\n\"permissions\": {\"deny\": [\"Read(caf\xe9/**)\"]}}";

#[test]
fn settings_and_files_that_flags_name_are_refused_with_the_line() {
    let without_mark: Vec<u8> = "{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for flag in ["--settings", "--mcp-config", "--agents", "--json-schema", "--system-prompt-file"] {
        for (bytes, line) in [(LATIN_1, 2), (&without_mark, 1)] {
            let (project, server) = (Project::without_git(), Server::start([]));
            project.write("file", bytes);
            let run = project.agent(&server).prompt("Go").args([flag, "file"]).run();
            run.assert_code(2).assert_stderr_has(&format!("file: line {line} is not UTF-8"));
        }
    }
}

#[test]
fn instructions_commands_and_piped_text_are_used_with_a_notice() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write("CLAUDE.md", b"THE RULE\nCaf\xe9");
    project.write(".claude/commands/go.md", b"THE COMMAND \xe9");
    let run = project.agent(&server).prompt("/go").stdin(b"THE INPUT \xe9").args(["--stdin", "wait"]).run();
    run.assert_success()
        .assert_stderr_has("CLAUDE.md has characters that cannot be read, first on line 2")
        .assert_stderr_has("go.md has characters that cannot be read, first on line 1")
        .assert_stderr_has("stdin is not all UTF-8");
    assert!(["THE RULE", "THE COMMAND", "THE INPUT"].iter().all(|text| server.request(0).contains(text)));
}

#[test]
fn a_deny_rule_holds_however_its_accents_and_spaces_were_typed() {
    let spellings = ["caf\u{e9}", "cafe\u{301}"];
    for typed in spellings {
        let project = Project::without_git();
        let reads = spellings.map(|folder| project.write(format!("{folder}/a"), "PRIVATE"));
        let calls = reads.iter().fold(bash("touch m"), |reply, file| reply.call("Read", json!({"file_path": file})));
        let server = Server::start([calls, say("Done.")]);
        let settings = json!({"permissions": {"deny": [format!("Read({typed}/**)"), "Bash(touch\u{a0}*)"]}});
        let run =
            project.agent(&server).prompt("Go").allow_all().json().args(["--settings", &settings.to_string()]).run();
        assert_eq!(run.assert_success().result()["permission_denials"].as_array().unwrap().len(), 3, "{run}");
    }
}
