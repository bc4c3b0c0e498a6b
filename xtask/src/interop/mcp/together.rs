//! Four reference servers at once: what they add to a request, and a deferred tool that is found and called.

use std::{fs, path::Path};

use agent_testkit::{Server, call, say, think};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::McpCheck;
use crate::exec;

const MAX_ADDED_TOKENS: usize = 800;

impl McpCheck<'_> {
    /// `python_programs` holds the git server.
    pub(super) fn together(&self, python_programs: &Path) -> Result<()> {
        let (project, memory_file) = (&self.scratch.project, self.scratch.project.join("memory.jsonl"));
        let mut servers = json!({
            "everything": self.stdio("mcp-server-everything", "stdio"),
            "filesystem": self.stdio("mcp-server-filesystem", "${CLAUDE_PROJECT_DIR}"),
            "git": {"command": python_programs.join("mcp-server-git")},
            "memory": self.stdio("mcp-server-memory", ""),
        });
        servers["memory"]["env"] = json!({"MEMORY_FILE_PATH": memory_file});
        let deferred =
            |name: &str, arguments: Value| call("CallDeferredTool", json!({"name": name, "arguments": arguments}));
        let entity = json!({"name": "milk", "entityType": "purchase", "observations": []});
        let api = Server::start([
            think("Which tool?").call("ToolSearch", json!({"query": "working tree status", "max_results": 1})),
            deferred("mcp__git__git_status", json!({"repo_path": project})),
            deferred("mcp__memory__create_entities", json!({"entities": [entity]})),
            deferred("mcp__filesystem__read_text_file", json!({"path": project.join("notes.txt")})),
            deferred("mcp__everything__get-sum", json!({"a": 2, "b": 40})),
            say("Done."),
        ]);
        let on_demand = self.first_request_tokens(&api, &servers, "auto")?;
        for (round, expected) in ["mcp__git__git_status", "On branch", "milk", "Buy milk.", "42"].iter().enumerate() {
            let (before, request) = (api.request(round), api.request(round + 1));
            let result = request.result_texts().concat();
            ensure!(result.contains(expected), "a result lacks {expected:?}: {result}");
            ensure!(result.matches("Buy milk.").count() <= 1, "the file's text was sent twice: {result}");
            ensure!(request.extends(&before), "request {round} was rewritten");
        }
        ensure!(fs::read_to_string(memory_file)?.contains("milk"), "the memory server stored nothing");

        let (idle, all) = (Server::start([say("Done.")]), Server::start([say("Done.")]));
        let without = self.first_request_tokens(&idle, &json!({}), "auto")?;
        let (on_demand, up_front) =
            (on_demand - without, self.first_request_tokens(&all, &servers, "false")? - without);
        let count = all.request(0).tool_names().len() - idle.request(0).tool_names().len();
        println!("four servers: {count} tools add {on_demand} tokens on demand, and {up_front} up front (bytes / 4)");
        ensure!(on_demand < MAX_ADDED_TOKENS, "that is not under {MAX_ADDED_TOKENS}");
        Ok(())
    }

    fn first_request_tokens(&self, api: &Server, servers: &Value, tool_search: &str) -> Result<usize> {
        let mut command = self.scratch.client(self.agent, api.url());
        command.env("MCP_TIMEOUT", "300000").env("ENABLE_TOOL_SEARCH", tool_search);
        command.args(["-p", "Look around.", "--allowedTools", "mcp__everything,mcp__filesystem,mcp__git,mcp__memory"]);
        let output = exec::capture(command.args(["--mcp-config", &json!({"mcpServers": servers}).to_string()]))?;
        ensure!(output.status.success() && api.rejections().is_empty(), "{:?}\n{output}", api.rejections());
        ensure!(!output.stderr.contains("MCP server"), "something of a server's was left out: {output}");
        Ok(api.request(0).json()["tools"].to_string().len() / 4)
    }
}
