use agent_testkit::{Server, call, error, say};
use serde_json::json;

use crate::{
    support::Project,
    telemetry::{Collector, reporting_all},
};

const TOKEN: &str = "ghp_0123456789abcdefghij";
const MARKS: [&str; 7] = ["PROMPT", "REPLY", "PATH", "FILE", "COMMAND", "HOOK", "ERROR"];

/// Which of a run's texts reach the collector with this variable on, and all that does.
fn disclosed(variable: &str) -> (Vec<&'static str>, String) {
    let (project, collector) = (Project::new(), Collector::start());
    let hooks = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo HOOK-mark"}]}]}});
    let server = Server::start([
        say("REPLY-mark").call("Read", json!({"file_path": project.write("PATH-mark.txt", "FILE-mark")})),
        call("Bash", json!({"command": format!("echo COMMAND-mark {TOKEN}; exit 1")})),
        error(400, "ERROR-mark"),
    ]);
    let agent = reporting_all(&project, &server, &collector).env(variable, "1").env("GITHUB_TOKEN", TOKEN).allow_all();
    agent.prompt(&format!("PROMPT-mark {TOKEN}")).args(["--settings", &hooks.to_string()]).run().assert_code(1);
    assert_eq!(collector.spans_named("execute_tool").len(), 2);
    let text = collector.text();
    assert!(!text.contains(TOKEN) && !text.contains(crate::support::API_KEY));
    (MARKS.into_iter().filter(|mark| text.contains(&format!("{mark}-mark"))).collect(), text)
}

#[test]
fn no_content_is_sent_unasked() {
    assert_eq!(disclosed("CI").0, [""; 0]);
}

#[test]
fn prompts_are_sent_on_request_without_their_secrets() {
    let (marks, text) = disclosed("OTEL_LOG_USER_PROMPTS");
    assert_eq!(marks, ["PROMPT"]);
    assert!(text.contains("PROMPT-mark [masked:GITHUB_TOKEN]"));
}

#[test]
fn arguments_are_sent_on_request_without_their_secrets() {
    let (marks, text) = disclosed("OTEL_LOG_TOOL_DETAILS");
    assert_eq!(marks, ["PATH", "COMMAND"]);
    assert!(text.contains("COMMAND-mark [masked:GITHUB_TOKEN]"));
}

#[test]
fn the_collectors_headers_reach_nobody_else() {
    let (project, collector) = (Project::new(), Collector::answering(|_| Some(401)));
    let server = Server::start([call("Bash", json!({"command": "env"})), say("Done.")]);
    let agent = reporting_all(&project, &server, &collector).env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2");
    let run = agent.args(["-p", "Go", "--debug=trace"]).allow_all().run();
    run.assert_success().assert_stderr_has("turn ended");
    assert_eq!(collector.requests()[0].headers["authorization"], "hunter2");
    let shown = server.last_request().result_texts().concat();
    assert!(shown.contains("OTEL_EXPORTER_OTLP_ENDPOINT"));
    assert!(![&run.stdout, &run.stderr, &shown, &collector.text()].iter().any(|text| text.contains("hunter2")));
}
