//! A Rust caller's own server, through the runtime.

use agent_core::{CancellationToken, PartError, async_trait};
use agent_runtime::{Builder, Environment, McpHost, McpState};
use agent_testkit::{Server, call, say};
use serde_json::{Value, json};

use crate::{
    mcp::fixture::{config, result},
    support::{API_KEY, Project},
};

/// Answers nothing until the token is cancelled.
struct Host(CancellationToken);

#[async_trait]
impl McpHost for Host {
    async fn message(&self, server: &str, message: Value) -> Result<Value, PartError> {
        self.0.cancelled().await;
        let result = match message["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2024-11-05",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": server, "version": "1"},
            }),
            Some("tools/list") => json!({"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]}),
            _ => json!({"content": [{"type": "text", "text": "pong"}]}),
        };
        Ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    }
}

#[tokio::test]
async fn building_waits_for_no_host_and_a_changed_tool_list_applies_from_the_next_turn() {
    let (project, built) = (Project::new(), CancellationToken::new());
    let api = Server::start([call("mcp__own__ping", json!({})), say("One."), say("Two.")]);
    let variables = [("ANTHROPIC_API_KEY", API_KEY), ("ANTHROPIC_BASE_URL", api.url()), ("MCP_TIMEOUT", "170000")];
    let mut builder = Builder::new(project.root(), Environment::from_iter(variables)).mcp_host(Host(built.clone()));
    let options = builder.options_mut();
    options.mcp_configs = vec![config(json!({"own": {"type": "sdk", "name": "own", "required": true}}))];
    options.allowed_tools = vec!["mcp__own".to_owned()];
    options.session_dir = Some(project.outside("sessions"));

    let mut agent = builder.build().await.unwrap();
    let servers = agent.controls().mcp();
    agent.commands().await;
    assert_eq!(servers.status()[0].state, McpState::Pending);
    built.cancel();
    assert!(agent.submit("Go").result().await.is_success());
    assert_eq!(result(&api, 1), "pong");

    servers.set_enabled("own", false).await.unwrap();
    assert!(agent.ask("Again").await.is_success());
    assert!(!api.request(2).tool_names().contains(&"mcp__own__ping"));
    api.assert_none_rejected();
}
