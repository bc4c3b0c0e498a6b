use agent_testkit::{Server, call, error, say};
use serde_json::json;

use crate::{
    support::Project,
    telemetry::{Collector, MODEL, assert_close, reporting_all},
};

#[test]
fn the_counters_and_events_keep_their_names() {
    let (project, collector) = (Project::new(), Collector::start());
    let file = project.path("a.py");
    let server = Server::start([
        error(529, "Overloaded").header("retry-after", 0),
        call("Write", json!({"file_path": file, "content": "a\nb\nc\n"})),
        call("Edit", json!({"file_path": file, "old_string": "b\n", "new_string": ""})),
        call("Write", json!({"file_path": project.outside("b.rs"), "content": "denied\n"})),
        call("Bash", json!({"command": "git add a.py && git commit -m Add"})),
        call("Bash", json!({"command": "git commit -m 'Nothing is staged'"})),
        say("Done."),
    ]);
    let permissions = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash(git *)"];
    let run = reporting_all(&project, &server, &collector).prompt("Café").args(permissions).run();
    let session = run.assert_success().session_id();

    let total = |name: &str, wanted: &[(&str, &str)]| {
        let common = [("session.id", session.as_str()), ("terminal.type", "non-interactive")];
        collector.total(&format!("claude_code.{name}"), &[&common, wanted].concat())
    };
    let used = server.usage();
    for (kind, count) in [
        ("input", used.input),
        ("output", used.output),
        ("cacheRead", used.cache_read),
        ("cacheCreation", used.cache_write()),
    ] {
        assert_eq!(total("token.usage", &[("type", kind), ("model", MODEL)]), count as f64, "{kind}");
    }
    assert_close(total("cost.usage", &[("model", MODEL)]), server.bill().dollars());
    assert_eq!(total("session.count", &[]), 1.0);
    assert_eq!(total("lines_of_code.count", &[("type", "added")]), 3.0);
    assert_eq!(total("lines_of_code.count", &[("type", "removed")]), 1.0);
    assert_eq!(total("commit.count", &[]), 1.0);
    assert_eq!(total("code_edit_tool.decision", &[("decision", "accept"), ("language", "Python")]), 2.0);
    assert_eq!(total("code_edit_tool.decision", &[("decision", "reject"), ("tool_name", "Write")]), 1.0);
    assert!(total("active_time.total", &[]) > 0.0);

    let values = |event: &str, key: &str| -> serde_json::Value {
        collector.logs(&format!("claude_code.{event}")).iter().map(|log| log.attributes[key].clone()).collect()
    };
    assert_eq!(values("user_prompt", "prompt_length"), json!([4]));
    assert_eq!(values("api_error", "status_code"), json!([529]));
    assert_eq!(values("api_request", "model"), json!(vec![MODEL; 6]));
    assert_eq!(values("api_request", "prompt.id")[5], values("user_prompt", "prompt.id")[0].as_str().unwrap());
    assert_eq!(values("tool_decision", "decision"), json!(["accept", "accept", "reject", "accept", "accept"]));
    assert_eq!(values("tool_result", "success"), json!(["true", "true", "true", "false"]));
    assert_eq!(collector.metrics()[0].resource["service.name"], "claude-code");
}
