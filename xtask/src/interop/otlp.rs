//! A run reports to rotel, a real OTLP receiver, in protobuf and in JSON. rotel prints what it has decoded.

use std::path::Path;

use agent_testkit::{Server, call, error, say};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";
const NOTE: &str = "The colour is green.";
const EXPECTED: [&str; 14] = [
    TRACE,
    PARENT,
    "agent run",
    "invoke_agent main",
    "chat claude-",
    "execute_tool Read",
    "hook Stop",
    "gen_ai.client.token.usage",
    "gen_ai.client.operation.duration",
    "agent.cost.usage",
    "agent.model.retries",
    "claude_code.token.usage",
    "claude_code.api_request",
    "claude_code.tool_result",
];

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let python = install::pip(workspace, "rotel", &["rotel==0.0.1a15"])?.join("python");
    let scratch = Scratch::new(&[("note.txt", NOTE)])?;
    let site = exec::read(scratch.command(python).args(["-c", "import site; print(site.getsitepackages()[0])"]))?;
    let rotel = Path::new(site.trim()).join("rotel/rotel-agent");
    for protocol in ["http/protobuf", "http/json"] {
        let mut receiver = start_receiver(&scratch, &rotel)?;
        let session = report(&scratch, agent, &receiver, protocol).context(protocol)?;
        let has_all = |receiver: &Service| {
            let log = receiver.log();
            log.contains(&session) && EXPECTED.iter().all(|text| log.contains(text))
        };
        receiver.wait_until(&format!("print the session and {EXPECTED:?}"), has_all).context(protocol)?;
        ensure!(!receiver.log().contains(NOTE), "{protocol}: a file's content was sent");
        println!("{protocol}: rotel decoded the run's spans, metrics and events");
    }
    Ok(())
}

fn start_receiver(scratch: &Scratch, rotel: &Path) -> Result<Service> {
    let port = free_port()?;
    let mut command = scratch.command(rotel);
    command.args(["start", "--exporter", "blackhole", "--otlp-grpc-endpoint", "127.0.0.1:0"]);
    command.args(["--otlp-http-endpoint", &format!("127.0.0.1:{port}"), "--debug-log-verbosity", "detailed"]);
    command.args(["--debug-log", "traces", "--debug-log", "metrics", "--debug-log", "logs"]);
    Service::start(&mut command, port)
}

/// Runs the agent, and gives its session.
fn report(scratch: &Scratch, agent: &Path, receiver: &Service, protocol: &str) -> Result<String> {
    let server = Server::start([
        error(429, "Slow down").header("retry-after", 0),
        call("Read", json!({"file_path": scratch.project.join("note.txt")})),
        say("Done."),
    ]);
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}});
    let mut command = scratch.client(agent, server.url());
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url()).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
    command.env("CLAUDE_CODE_ENABLE_TELEMETRY", "1").env("OTEL_LOGS_EXPORTER", "otlp");
    command.env("OTEL_EXPORTER_OTLP_COMPRESSION", if protocol == "http/json" { "none" } else { "gzip" });
    command.env("TRACEPARENT", format!("00-{TRACE}-{PARENT}-01"));
    command.args(["-p", "Read the note.", "--output-format", "json", "--settings", &settings.to_string()]);
    let output = exec::capture(&mut command)?;
    ensure!(output.status.success() && output.stderr.is_empty(), "the run failed or complained: {output}");
    let session = output.json_lines()?.last().and_then(|result| result["session_id"].as_str().map(str::to_owned));
    session.with_context(|| format!("there is no result: {output}"))
}
