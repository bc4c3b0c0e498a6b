//! Past a stated limit comes a refusal that names it.

use std::fs::File;

use agent_testkit::{Answer, Script, Server, raw, say};
use serde_json::json;

use crate::{
    safety::calls::{Cases, Outcome::*, *},
    support::Project,
};

const MIB: usize = 1 << 20;

#[test]
fn oversized_or_endless_set_up_is_refused_before_any_request() {
    let (project, server) = (Project::new(), Server::start([]));
    project.write("large", " ".repeat(2 * MIB + 1));
    project.write("deep.json", format!("{{\"hooks\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000)));
    let hooks = vec![json!({"type": "command", "command": "true"}); 1_001];
    project.write("hooks.json", json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string());
    for (flag, value, words) in [
        ("--settings", "large", "2 MiB"),
        ("--system-prompt-file", "large", "2 MiB"),
        ("--append-system-prompt-file", "/dev/zero", "2 MiB"),
        ("--settings", "deep.json", "recursion limit"),
        ("--settings", "hooks.json", "1000"),
        ("--disallowedTools", &format!("Bash({})", "a".repeat(16_384)), "16"),
        ("--resume", "/dev/zero", "/dev/zero"),
    ] {
        project.agent(&server).prompt("Go.").args([flag, value]).run().assert_code(2).assert_stderr_has(words);
    }
    project.agent(&server).arg("-p").stdin("x".repeat(10 * MIB + 1)).run().assert_code(2).assert_stderr_has("10 MiB");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn project_files_past_a_limit_are_skipped_with_a_notice() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write("CLAUDE.md", "@1.md @large.md");
    project.write("large.md", "large ".repeat(50_000));
    (1..=5).for_each(|depth| drop(project.write(format!("{depth}.md"), format!("Depth {depth}. @{}.md", depth + 1))));
    let run = project.agent(&server).prompt("Go.").run();
    run.assert_success().assert_stderr_has("256 KiB").assert_stderr_has("4 deep");
    let told = server.request(0).first_user_text();
    assert!(told.contains("Depth 4.") && !told.contains("Depth 5.") && !told.contains("large large"));
}

#[test]
fn a_call_past_a_limit_fails_and_the_run_goes_on() {
    let project = Project::new();
    let large = project.write("large.txt", "line\n".repeat(5_000));
    File::options().write(true).open(&large).unwrap().set_len(65 * MIB as u64).unwrap();
    // A GIF that claims 65,535 by 65,535 pixels.
    let image =
        project.write("a.gif", b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    let hook =
        json!([{"matcher": "Glob", "hooks": [{"type": "command", "command": "echo {; head -c 5000000 /dev/zero"}]}]);
    let cases = Cases(vec![
        (read(&large), Gives("line")),
        (("Edit", json!({"file_path": large, "old_string": "line", "new_string": "x"})), Fails("64 M")),
        (read(image), Fails("256 M")),
        (read("/dev/zero"), Fails("")),
        (bash("yes | head -c 70000000"), Gives("64 MiB at most")),
        (("Glob", json!({"pattern": "*"})), Fails("4 MiB")),
    ]);
    let server = cases.server();
    let settings = json!({"hooks": {"PreToolUse": hook}}).to_string();
    project.agent(&server).prompt("Go.").allow_all().args(["--settings", &settings]).run().assert_success();
    cases.check(&server);
    assert!(files_below(&project.home()).iter().all(|(_, text)| text.len() <= 64 * MIB));
}

#[test]
fn a_call_whose_input_is_nested_too_deep_never_runs() {
    let project = Project::new();
    let input = format!(r#"{{"command":"touch ran","x":{}{}}}"#, "[".repeat(110), "]".repeat(110));
    let server = Server::start([Answer::new().call_raw("Bash", input), say("Done.")]);
    project.agent(&server).prompt("Go.").allow_all().run().assert_success();
    assert!(!project.exists("ran"));
}

#[test]
fn a_stream_event_past_the_limit_ends_the_run_without_a_retry() {
    let event = format!("data: {}", "x".repeat(33 * MIB));
    let (project, server) = (Project::new(), Server::start(Script::always(raw(200, "text/event-stream", event))));
    project.agent(&server).prompt("Go.").run().assert_code(1).assert_stderr_has("32 MiB");
    assert_eq!(server.request_count(), 1);
}
