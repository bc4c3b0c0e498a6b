use std::time::Duration;

use agent_core::{
    AttachmentSource, EventKind, RoundContext, Scope, ToolContext, ToolOutput, ToolSource, ToolUse, event::EventSender,
};
use agent_mcp::{McpBuilder, McpServers, ServerConfig};
use agent_process::Launcher;
use agent_transport::Client;
use serde_json::{Value, json};

/// One server named `s`.
pub(crate) fn builder(entry: Value) -> McpBuilder {
    let builder = McpServers::builder(Launcher::new([("PATH", "/usr/bin:/bin")]), Client::new());
    builder.start_timeout(Duration::from_secs(170)).server("s", ServerConfig::parse(&entry, |_| None).unwrap())
}

pub(crate) fn greeting(capabilities: Value) -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "fake", "version": "2"}})
}

pub(crate) fn listed(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect::<Value>()})
}

pub(crate) fn said(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub(crate) async fn names(servers: &McpServers) -> Vec<String> {
    servers.tools().await.iter().map(|tool| tool.spec().name.clone()).collect()
}

pub(crate) fn context() -> ToolContext {
    ToolContext::new(Scope::new("/"), Default::default())
}

pub(crate) async fn call(servers: &McpServers, name: &str, input: Value) -> ToolOutput {
    let tool = servers.tools().await.into_iter().find(|tool| tool.spec().name == name);
    let tool = tool.unwrap_or_else(|| panic!("no {name}: {:?}", servers.status()));
    tool.run(&ToolUse::new("call", name, input), &context()).await
}

#[track_caller]
pub(crate) fn assert_error(output: &ToolOutput, part: &str) {
    assert!(output.is_error && output.to_text().contains(part), "{part:?} is not the error of {output:?}");
}

/// The notices since the last call, once every server has started.
pub(crate) async fn notices(servers: &McpServers) -> Vec<String> {
    servers.tools().await;
    let (mut scope, (sender, mut events)) = (Scope::new("/"), EventSender::channel());
    scope.events = sender;
    servers.collect(&RoundContext::new(scope, Default::default(), Vec::new())).await;
    let text = |kind| if let EventKind::Notice(text) = kind { Some(text) } else { None };
    std::iter::from_fn(|| text(events.try_recv().ok()?.kind)).collect()
}
