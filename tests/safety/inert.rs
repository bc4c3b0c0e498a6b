//! Text from a model, a tool or a server cannot drive a terminal or a CI runner through progress or logs.

use agent_testkit::{Server, error};
use serde_json::json;

use crate::{
    calls::{bash, read, reply},
    support::Project,
};

const HOSTILE: &str = "a\x1b[2J\x1b]0;t\x07\u{9b}1m\r\n::error::x\n ::stop-commands::y\u{202e}###[group]##vso[z]";

#[test]
fn progress_and_logs_hold_no_codes_or_workflow_commands() {
    for logging in ["--debug=debug", "--debug-file=../outside/log"] {
        let project = Project::new();
        project.write("hostile", HOSTILE);
        let server = Server::start([
            error(529, HOSTILE).header("retry-after", 0),
            reply([bash(HOSTILE), read(HOSTILE), bash("cat hostile")]).say(HOSTILE),
            error(400, HOSTILE),
        ]);
        let hook = json!([{"hooks": [{"type": "command", "command": "cat hostile >&2; exit 1"}]}]);
        let settings = json!({"hooks": {"PostToolUse": hook}}).to_string();
        let agent = project.agent(&server).prompt("Go.").json().args([logging, "--settings", &settings]);
        let run = agent.env("CI", "true").run();
        run.assert_code(1);
        for source in ["retry 1", "denied Bash", "PostToolUse hook"] {
            assert!(run.stderr.lines().any(|line| line.contains(source) && line.contains("::error::x")), "{run}");
        }
        let log = run.stderr + &std::fs::read_to_string(project.outside("log")).unwrap_or_default();
        for line in log.split('\n') {
            let is_command = line.trim_start().starts_with("::") || line.contains("##");
            assert!(!is_command && !line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
        }
    }
}
