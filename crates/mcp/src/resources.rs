//! The two tools through which a model lists and reads resources.

use std::sync::Arc;

use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency},
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::{McpServers, content, server::Server, skills};

const LISTED_FIELDS: [&str; 5] = ["uri", "uriTemplate", "name", "description", "mimeType"];

pub(crate) fn tools(servers: &McpServers) -> Vec<Arc<dyn Tool>> {
    let servers: Vec<_> = servers.all().filter(|server| server.inventory().has_resources).collect();
    if servers.is_empty() {
        return Vec::new();
    }
    // A server's instructions come with its own tools, if it has any.
    let toolless = servers.iter().map(|server| server.inventory()).filter(|inventory| inventory.tools.is_empty());
    let instructions =
        toolless.filter_map(|inventory| inventory.instructions.clone()).reduce(|all, next| all + "\n\n" + &next);
    let text = json!({"type": "string"});
    let list = ToolSpec::new(
        "ListMcpResourcesTool",
        "Lists the resources and resource templates of MCP servers: of all, or of the one named.",
        json!({"type": "object", "properties": {"server": text}}),
    );
    let read = ToolSpec::new(
        "ReadMcpResourceTool",
        "Reads one resource of an MCP server by its URI.",
        json!({"type": "object", "properties": {"server": text, "uri": text}, "required": ["server", "uri"]}),
    );
    vec![
        Arc::new(ResourceTool {
            spec: list,
            reads: false,
            servers: servers.clone(),
            instructions: instructions.clone(),
        }),
        Arc::new(ResourceTool { spec: read, reads: true, servers, instructions }),
    ]
}

struct ResourceTool {
    spec: ToolSpec,
    reads: bool,
    /// Never empty.
    servers: Vec<Arc<Server>>,
    instructions: Option<String>,
}

impl ResourceTool {
    fn server(&self, name: &Value) -> Result<&Arc<Server>, String> {
        self.servers.iter().find(|server| *name == server.name).ok_or_else(|| {
            let names: Vec<_> = self.servers.iter().map(|server| server.name.as_str()).collect();
            format!("`server` must name an MCP server that has resources: {}.", names.join(", "))
        })
    }

    async fn read(&self, input: &Value, context: &ToolContext) -> Result<ToolOutput, String> {
        let uri = input["uri"].as_str().ok_or("`uri` is missing. ListMcpResourcesTool shows which there are.")?;
        let (server, trace) = (self.server(&input["server"])?, context.scope.trace.as_ref());
        if let Some(skill) = skills::holding(&server.inventory().skills, uri) {
            return Ok(ToolOutput::blocks(vec![content::resource(&skills::read(server, skill, uri, trace).await?)]));
        }
        let result = server.request("resources/read", json!({"uri": uri}), trace).await?;
        let contents = result["contents"].as_array().ok_or("The MCP server's answer has no `contents`.")?;
        Ok(ToolOutput::blocks(contents.iter().map(content::resource).collect()))
    }

    async fn list(&self, input: &Value) -> Result<ToolOutput, String> {
        let servers = match &input["server"] {
            Value::Null => &self.servers[..],
            name => std::slice::from_ref(self.server(name)?),
        };
        let lists = join_all(servers.iter().map(lines_of)).await;
        let all_failed = lists.iter().all(Result::is_err);
        let lines: Vec<_> = lists.into_iter().flat_map(|list| list.unwrap_or_else(|error| vec![error])).collect();
        let text = if lines.is_empty() { "There are no resources.".to_owned() } else { lines.join("\n") };
        if all_failed { Err(text) } else { Ok(ToolOutput::text(text)) }
    }
}

async fn lines_of(server: &Arc<Server>) -> Result<Vec<String>, String> {
    let (resources, templates) = tokio::try_join!(
        server.list("resources/list", "resources"),
        server.list("resources/templates/list", "resourceTemplates"),
    )?;
    let line = |entry: &Value| {
        let fields = LISTED_FIELDS.iter().filter_map(|&key| Some((key, entry.get(key)?.clone())));
        Value::from_iter([("server", json!(server.name))].into_iter().chain(fields)).to_string()
    };
    let inventory = server.inventory();
    let unlisted = inventory.skills.iter().filter(|skill| resources.iter().all(|listed| listed["uri"] != skill.uri));
    let skills: Vec<_> = unlisted.map(skills::as_resource).collect();
    Ok(skills.iter().chain(&resources).chain(&templates).map(line).collect())
}

#[async_trait]
impl Tool for ResourceTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_deferrable(&self) -> bool {
        !self.servers.iter().any(|server| server.always_loads())
    }

    fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&[])
    }

    fn inspect(&self, _: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::Shared))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let output = if self.reads { self.read(&call.input, context).await } else { self.list(&call.input).await };
        content::limit_output(output.unwrap_or_else(ToolOutput::error), call, &self.servers[0].context).await
    }
}
