//! Calls every tool of the streamable HTTP server at a URL, without arguments, and accepts each form as it stands.

use std::{error::Error, sync::Arc};

use agent_core::{Scope, ToolContext, ToolSource, ToolUse, async_trait};
use agent_mcp::{Elicitation, ElicitationAnswer, Elicitor, McpServers, ServerConfig};
use agent_process::Launcher;
use agent_transport::Client;
use serde_json::json;

struct AcceptDefaults;

#[async_trait]
impl Elicitor for AcceptDefaults {
    async fn elicit(&self, _: Elicitation) -> ElicitationAnswer {
        ElicitationAnswer::Accept(None)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: call_tools URL")?;
    let servers = McpServers::builder(Launcher::new(std::env::vars_os()), Client::new())
        .server("remote", ServerConfig::parse(&json!({"url": url}), |_| None)?)
        .elicitor(Arc::new(AcceptDefaults))
        .start();
    servers.ready("remote").await?;

    let context = ToolContext::new(Scope::new("."), Arc::default());
    for tool in servers.tools().await {
        let name = &tool.spec().name;
        println!("{name}: {}", tool.run(&ToolUse::new("call", name, json!({})), &context).await.to_text());
    }
    servers.close().await;
    Ok(())
}
