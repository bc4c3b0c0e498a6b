//! The binary against the reference MCP servers, and as the client of the official conformance suite.

mod conformance;
mod together;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Answer, Received, Server, call, say};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::service::{Service, free_port};
use crate::{exec, install, scratch::Scratch, workspace::Workspace};

const PACKAGES: [&str; 4] = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
];
/// The suite crashes on Node 20.
const NODE: &str = "nodejs=22";
const GIT_SERVER: &str = "mcp-server-git==2026.10.19";

struct McpCheck<'a> {
    agent: &'a Path,
    node: PathBuf,
    programs: PathBuf,
    /// This check's own files.
    files: PathBuf,
    scratch: Scratch,
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let check = McpCheck {
        agent,
        node: install::conda(workspace, "mcp-node", &[NODE])?.join("node"),
        programs: install::npm(workspace, "mcp", &PACKAGES)?,
        files: workspace.root.join("xtask/interop/mcp"),
        scratch: Scratch::new(&[("notes.txt", "Buy milk.\n")])?,
    };
    check.everything(check.stdio("mcp-server-everything", "stdio")).context("everything over stdio")?;
    let port = free_port()?;
    let service =
        Service::start(check.node("mcp-server-everything").arg("streamableHttp").env("PORT", port.to_string()), port)?;
    check.everything(json!({"type": "http", "url": service.url() + "/mcp"})).context("everything over HTTP")?;
    check.filesystem().context("filesystem over stdio")?;
    check.together(&install::pip(workspace, "mcp-git", &[GIT_SERVER])?).context("four servers together")?;
    check.conformance(&build_example(workspace)?)
}

/// Only a host can accept a question, so the crate's example stands in for one.
fn build_example(workspace: &Workspace) -> Result<PathBuf> {
    exec::run(workspace.cargo().args(["build", "--package=agent-mcp", "--example=call_tools"]))?;
    Ok(workspace.target.join("debug/examples/call_tools"))
}

impl McpCheck<'_> {
    fn node(&self, program: &str) -> Command {
        let mut command = self.scratch.command(&self.node);
        command.arg("--require").arg(self.files.join("loopback.cjs")).arg(self.programs.join(program));
        command
    }

    fn stdio(&self, program: &str, argument: &str) -> Value {
        json!({"command": self.node, "args": [self.programs.join(program), argument]})
    }

    /// Has the model make these calls to the server `ref`, each with a text that its result must hold. Gives the last request.
    fn converse(&self, mut entry: Value, prompt: &str, calls: &[(&str, Value, &str)]) -> Result<Received> {
        let replies: Vec<Answer> = calls.iter().map(|(tool, input, _)| call(tool, input.clone())).collect();
        let api = Server::start(replies.into_iter().chain([say("Done.")]));
        entry["required"] = json!(true);
        let config = json!({"mcpServers": {"ref": entry}}).to_string();
        let mut command = self.scratch.client(self.agent, api.url());
        command.env("MCP_TIMEOUT", "300000").args([
            "-p",
            prompt,
            "--allowedTools",
            "mcp__ref",
            "--mcp-config",
            &config,
        ]);
        let output = exec::capture(&mut command)?;
        ensure!(output.status.success() && api.rejections().is_empty(), "{:?}\n{output}", api.rejections());
        ensure!(!output.stderr.contains("MCP server"), "something of the server's was left out: {output}");
        for (round, (tool, _, expected)) in calls.iter().enumerate() {
            let result = json!(api.request(round + 1).tool_results()).to_string();
            ensure!(result.contains(expected), "the result of {tool} lacks {expected:?}: {result}");
        }
        Ok(api.last_request())
    }

    fn everything(&self, entry: Value) -> Result<()> {
        let document = "demo://resource/static/document/architecture.md";
        let calls = [
            ("mcp__ref__echo", json!({"message": "grüß dich"}), "Echo: grüß dich"),
            ("mcp__ref__get-sum", json!({"a": 2, "b": 40}), "42"),
            ("mcp__ref__get-sum", json!({"a": "two"}), r#""is_error":true"#),
            ("mcp__ref__get-tiny-image", json!({}), r#""media_type":"image/png""#),
            ("mcp__ref__get-structured-content", json!({"location": "Chicago"}), "temperature"),
            ("mcp__ref__get-resource-links", json!({"count": 2}), "Resource link"),
            ("mcp__ref__get-resource-reference", json!({}), "[Resource demo://"),
            ("mcp__ref__trigger-long-running-operation", json!({"duration": 1, "steps": 3}), "completed"),
            ("ListMcpResourcesTool", json!({}), document),
            ("ReadMcpResourceTool", json!({"server": "ref", "uri": document}), "Architecture"),
        ];
        let request = self.converse(entry, "/mcp__ref__args-prompt Lyon Rhone", &calls)?;
        ensure!(request.contains("Lyon, Rhone"), "the prompt was not expanded: {}", request.first_user_text());
        println!("everything: a prompt and {} calls gave what they should", calls.len());
        Ok(())
    }

    fn filesystem(&self) -> Result<()> {
        let path = |name: &str| self.scratch.project.join(name);
        let calls = [
            ("mcp__ref__read_text_file", json!({"path": path("notes.txt")}), "Buy milk."),
            ("mcp__ref__write_file", json!({"path": path("new.txt"), "content": "Sell cheese."}), "new.txt"),
            ("mcp__ref__list_directory", json!({"path": path("")}), "new.txt"),
            ("mcp__ref__read_text_file", json!({"path": path("absent.txt")}), r#""is_error":true"#),
        ];
        self.converse(self.stdio("mcp-server-filesystem", "${CLAUDE_PROJECT_DIR}"), "Tidy up.", &calls)?;
        ensure!(fs::read_to_string(path("new.txt"))? == "Sell cheese.", "the file was not written");
        println!("filesystem: {} calls gave what they should", calls.len());
        Ok(())
    }
}
