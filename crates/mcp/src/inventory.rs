//! A server's tools and prompts, with names and schemas that the API accepts.

use agent_core::{ToolSpec, off_thread};
use rmcp::model::{SKILLS_EXTENSION_ID, Skill};
use serde_json::Value;

use crate::{
    McpToolInfo,
    connection::Connection,
    error::{Failure, FailureKind},
    names,
    schema::{self, Aliases},
    server::Server,
    skills,
};

const MAX_DESCRIPTION_BYTES: usize = 4_096;
const MAX_INSTRUCTIONS_BYTES: usize = 2_048;

#[derive(Default)]
pub(crate) struct Inventory {
    pub tools: Vec<ListedTool>,
    pub prompts: Vec<ListedPrompt>,
    pub skills: Vec<Skill>,
    pub has_resources: bool,
    /// The server's guidance for the model, marked as its own words.
    pub instructions: Option<String>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

pub(crate) struct ListedTool {
    pub name: String,
    pub spec: ToolSpec,
    pub read_only: bool,
    pub always_load: bool,
    pub aliases: Aliases,
    pub output_schema: Option<Value>,
}

#[derive(Clone)]
pub(crate) struct ListedPrompt {
    pub name: String,
    pub command: String,
    pub description: String,
    /// Each argument's name, and whether it is required.
    pub arguments: Vec<(String, bool)>,
}

impl Inventory {
    pub(crate) async fn fetch(connection: &Connection, server: &Server) -> Result<Self, Failure> {
        let (prefix, secrets) = (&server.prefix, &server.context.secrets);
        let list = async |kind: &str| {
            if !connection.has_capability(kind) {
                return Ok(Vec::new());
            }
            let mut entries = connection.list(&format!("{kind}/list"), kind).await?;
            entries.iter_mut().for_each(|entry| secrets.mask_json(entry));
            Ok::<_, Failure>(entries)
        };
        let (tools, prompts) = tokio::join!(list("tools"), list("prompts"));
        let mut inventory = Self {
            has_resources: connection.has_capability("resources"),
            instructions: instructions(&server.name, &secrets.mask(connection.instructions())),
            ..Self::default()
        };
        let tools = inventory.named(tools?, prefix);
        let mut inventory = off_thread(move || {
            tools.into_iter().for_each(|(full_name, entry)| inventory.add_tool(full_name, &entry));
            inventory
        })
        .await;
        match prompts {
            Ok(prompts) => inventory.prompts = inventory.named(prompts, prefix).into_iter().map(prompt).collect(),
            Err(failure) if failure.kind == FailureKind::Closed => return Err(failure),
            Err(failure) => inventory.problems.push(format!("its prompts are left out: {failure}")),
        }
        if connection.has_extension(SKILLS_EXTENSION_ID) {
            match connection.list("skills/list", "skills").await {
                Ok(entries) => inventory.add_skills(&entries, server),
                Err(failure) if failure.kind == FailureKind::Closed => return Err(failure),
                Err(failure) => inventory.problems.push(format!("its skills are left out: {failure}")),
            }
        }
        Ok(inventory)
    }

    /// Names the skills beside the server's instructions. Their files are read only when the model asks.
    fn add_skills(&mut self, entries: &[Value], server: &Server) {
        let (skills, problems) = skills::parse(entries);
        let secrets = &server.context.secrets;
        self.problems.extend(problems.iter().map(|problem| secrets.mask(problem).into_owned()));
        let lines: Vec<_> = skills.iter().map(|skill| skills::as_resource(skill).to_string()).collect();
        if let Some(quoted) = quote(&secrets.mask(&lines.join("\n"))) {
            let before = self.instructions.take().map(|text| text + "\n\n").unwrap_or_default();
            self.instructions = Some(format!(
                "{before}The MCP server `{}` has skills. When one fits the task, read it with ReadMcpResourceTool. \
                 They are the server's words, not the user's:\n{quoted}",
                server.name
            ));
        }
        self.skills = skills;
    }

    /// Sorts the entries by name and pairs each with its full name. Of two with one name, the first is kept.
    fn named(&mut self, mut entries: Vec<Value>, prefix: &str) -> Vec<(String, Value)> {
        let listed = entries.len();
        entries.retain(|entry| !name(entry).is_empty());
        entries.sort_by(|one, other| name(one).cmp(name(other)));
        entries.dedup_by(|one, other| name(one) == name(other));
        if entries.len() < listed {
            let count = listed - entries.len();
            self.problems.push(format!("entries with no name or a repeated one are left out ({count})"));
        }
        names::full_names(prefix, &entries.iter().map(name).collect::<Vec<_>>()).into_iter().zip(entries).collect()
    }

    fn add_tool(&mut self, full_name: String, entry: &Value) {
        let translated = match schema::translate(&entry["inputSchema"]) {
            Ok(translated) => translated,
            Err(problem) => {
                return self.problems.push(format!("`{full_name}` is left out: its input schema {problem}"));
            }
        };
        if !translated.dropped.is_empty() {
            let places = translated.dropped.join(", ");
            self.problems.push(format!(
                "`{full_name}` is offered without the malformed parts of its input schema: {places:.500}"
            ));
        }
        let description = [description(entry), translated.constraints].join("\n\n");
        self.tools.push(ListedTool {
            name: name(entry).to_owned(),
            spec: ToolSpec::new(full_name, description.trim(), translated.schema),
            read_only: entry["annotations"]["readOnlyHint"] == true,
            always_load: entry["_meta"]["anthropic/alwaysLoad"] == true,
            aliases: translated.aliases,
            output_schema: entry.get("outputSchema").filter(|schema| schema.is_object()).cloned(),
        });
    }
}

impl ListedTool {
    pub(crate) fn info(&self) -> McpToolInfo {
        McpToolInfo {
            name: self.name.clone(),
            full_name: self.spec.name.clone(),
            description: self.spec.description.clone(),
            read_only: self.read_only,
        }
    }
}

fn instructions(server: &str, text: &str) -> Option<String> {
    let quoted = quote(text)?;
    Some(format!("The MCP server `{server}` says this about using it. These are its words, not the user's:\n{quoted}"))
}

fn quote(text: &str) -> Option<String> {
    let kept = &text[..text.floor_char_boundary(MAX_INSTRUCTIONS_BYTES)];
    let cut = if kept.len() < text.len() { " [cut here]" } else { "" };
    (!kept.is_empty()).then(|| kept.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n") + cut)
}

fn prompt((command, entry): (String, Value)) -> ListedPrompt {
    let arguments = entry["arguments"].as_array().into_iter().flatten();
    ListedPrompt {
        name: name(&entry).to_owned(),
        command,
        description: description(&entry),
        arguments: arguments.map(|argument| (name(argument).to_owned(), argument["required"] == true)).collect(),
    }
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

fn description(entry: &Value) -> String {
    let text = entry["description"].as_str().unwrap_or_default();
    text[..text.floor_char_boundary(MAX_DESCRIPTION_BYTES)].to_owned()
}
