use agent_testkit::{Answer, Server, call, say};
use serde_json::{Value, json};

use crate::support::{Agent, Project};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/server.sh");

/// The entry of a test server that answers with this label, started through a wrapper as `npx` would.
pub(crate) fn entry(label: &str, mode: &str) -> Value {
    json!({"command": "sh", "args": ["-c", "sh \"$@\"; exit $?", "wrapper", SCRIPT, label, mode]})
}

pub(crate) fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

pub(crate) fn config(servers: Value) -> String {
    json!({"mcpServers": servers}).to_string()
}

/// A run with these servers. A loaded machine never reaches its limit for their start.
pub(crate) fn agent<'a>(project: &Project, api: &'a Server, servers: Value) -> Agent<'a> {
    project.agent(api).env("MCP_TIMEOUT", "170000").args(["--mcp-config", &config(servers)])
}

/// A model that calls these tools, one a round, and then stops.
pub(crate) fn calling(tools: &[&str]) -> Server {
    let calls: Vec<Answer> = tools.iter().map(|tool| call(tool, json!({}))).chain([say("Done.")]).collect();
    Server::start(calls)
}

/// What the call of this round gave, counted from 1.
pub(crate) fn result(api: &Server, round: usize) -> String {
    api.request(round).result_texts().remove(0)
}

/// The servers whose tools the first request offers.
pub(crate) fn offered(api: &Server) -> Vec<String> {
    let server = |tool: &str| Some(tool.strip_prefix("mcp__")?.strip_suffix("__ping")?.to_owned());
    api.request(0).tool_names().into_iter().filter_map(server).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
