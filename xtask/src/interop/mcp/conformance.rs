//! The binary as the client of the official conformance suite.

use std::path::Path;

use agent_testkit::{Answer, Received, Script, Server, call, say};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::McpCheck;
use crate::exec;

const ELICITATION: &str = "elicitation-sep1034-client-defaults";
/// The other `auth/` scenarios use the authorization code grant, and so a browser.
const AUTH_WITHOUT_BROWSER: [&str; 4] = [
    "auth/client-credentials-basic",
    "auth/client-credentials-jwt",
    "auth/enterprise-managed-authorization",
    "auth/wif-jwt-bearer",
];
const SCENARIOS: usize = 19;

impl McpCheck<'_> {
    pub(super) fn conformance(&self, example: &Path) -> Result<()> {
        let listing = exec::read(self.node("conformance").args(["list", "--client"]))?;
        let listed = listing.lines().filter_map(|line| line.trim().strip_prefix("- ")?.split(' ').next());
        let (scenarios, others): (Vec<_>, Vec<_>) =
            listed.partition(|name| AUTH_WITHOUT_BROWSER.contains(name) || !name.starts_with("auth/"));
        ensure!(scenarios.len() == SCENARIOS, "the scenarios have changed: {listing}");
        let api = Server::start(Script::from_fn(next_call));
        let runs = scenarios.into_iter().map(|name| vec![name]);
        let mut failures = Vec::new();
        for arguments in runs.chain([vec!["tools_call", "--spec-version", "2026-07-28"]]) {
            // The suite gives its command to a shell, so paths travel in variables.
            let client = if arguments[0] == ELICITATION { "\"$EXAMPLE\"" } else { "\"$NODE\" \"$CLIENT\"" };
            let mut suite = self.node("conformance");
            suite.envs(
                self.scratch.client(self.agent, api.url()).get_envs().filter_map(|(name, value)| Some((name, value?))),
            );
            suite.env("AGENT", self.agent).env("NODE", &self.node).env("EXAMPLE", example);
            suite.env("LOADS_SKILL", if arguments[0].starts_with("sep-2640-client-verify") { "1" } else { "" });
            suite.env("CLIENT", self.files.join("client.cjs"));
            suite.args(["client", "--timeout", "300000", "--command", client, "--scenario"]).args(&arguments);
            let output = exec::capture(&mut suite)?;
            let (report, name) = (format!("{}{}", output.stdout, output.stderr), arguments.join(" "));
            let tally = report.lines().find(|line| line.starts_with("Passed: ") && !line.starts_with("Passed: 0/"));
            match tally.filter(|_| output.status.success()) {
                Some(tally) => println!("conformance {name}: {tally}"),
                None => failures.push(format!("{name} failed: {output}")),
            }
        }
        println!("conformance, not run: {}", others.join(", "));
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }
}

/// A model that calls each of the server's tools once, with the arguments that the prompt has for it.
fn next_call(request: &Received) -> Answer {
    let prompt = request.first_user_text();
    if prompt.contains("Load the skill.") {
        // The second read tries to go on with a skill that the first has refused.
        let Some(file) = ["SKILL.md", "references/FORMS.md"].get(request.all_tool_results().len()) else {
            return say("Done.");
        };
        return call(
            "ReadMcpResourceTool",
            json!({"server": "suite", "uri": format!("skill://pdf-processing/{file}")}),
        );
    }
    let given = prompt.lines().find_map(|line| serde_json::from_str(line.strip_prefix("Calls: ")?).ok());
    let given: Vec<Value> = given.unwrap_or_default();
    let mut names =
        request.tool_names().into_iter().filter(|name| name.starts_with("mcp__") || name.contains("McpResource"));
    let Some(name) = names.nth(request.all_tool_results().len()) else { return say("Done.") };
    let arguments = match name.trim_start_matches("mcp__suite__") {
        "ListMcpResourcesTool" => json!({}),
        "ReadMcpResourceTool" => json!({"server": "suite", "uri": "file:///path/to/file%20name.txt"}),
        "json_schema_echo" => {
            let mut tools = request.json()["tools"].as_array().into_iter().flatten();
            let shown = tools.find(|tool| tool["name"] == "mcp__suite__json_schema_2020_12_tool");
            json!({"schema": shown.map(|tool| &tool["input_schema"])})
        }
        own => given
            .iter()
            .find(|call| call["name"] == own)
            .map_or(json!({"a": 5, "b": 3}), |call| call["arguments"].clone()),
    };
    call(name, arguments)
}
