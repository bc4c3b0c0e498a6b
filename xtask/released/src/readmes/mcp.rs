use agent_core::ToolSource;
use agent_mcp::{McpServers, McpState, ServerConfig};
use agent_process::Launcher;
use agent_transport::Client;
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), agent_mcp::McpError> {
    let config = ServerConfig::parse(&json!({"command": "no-such-server"}), |_variable| None)?;
    let servers = McpServers::builder(Launcher::new([("PATH", "/usr/bin:/bin")]), Client::new())
        .server("tracker", config)
        .start();

    assert!(servers.tools().await.is_empty()); // Waits until each server is up or has failed.
    let status = &servers.status()[0];
    assert_eq!(status.state, McpState::Failed);
    assert_eq!(status.error.as_deref(), Some("`no-such-server` was not found on PATH"));
    servers.close().await;
    Ok(())
}
