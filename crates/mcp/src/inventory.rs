//! A server's tools and prompts, with names and schemas that the API accepts.

use agent_core::{Secrets, ToolSpec};
use serde_json::Value;

use crate::{
    McpToolInfo,
    connection::Connection,
    error::{Failure, FailureKind},
    names, schema,
};

const MAX_DESCRIPTION_BYTES: usize = 4_096;

#[derive(Default)]
pub(crate) struct Inventory {
    pub tools: Vec<ListedTool>,
    pub prompts: Vec<ListedPrompt>,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct ListedTool {
    pub name: String,
    pub spec: ToolSpec,
    pub read_only: bool,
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
    pub(crate) async fn fetch(connection: &Connection, prefix: &str, secrets: &Secrets) -> Result<Self, Failure> {
        let list = async |kind: &str| {
            if !connection.has_capability(kind) {
                return Ok(Vec::new());
            }
            let mut entries = connection.list(&format!("{kind}/list"), kind).await?;
            entries.iter_mut().for_each(|entry| secrets.mask_json(entry));
            Ok::<_, Failure>(entries)
        };
        let (tools, prompts) = tokio::join!(list("tools"), list("prompts"));
        let mut inventory = Self::default();
        for (full_name, entry) in inventory.named(tools?, prefix) {
            inventory.add_tool(full_name, &entry);
        }
        match prompts {
            Ok(prompts) => inventory.prompts = inventory.named(prompts, prefix).into_iter().map(prompt).collect(),
            Err(failure) if failure.kind == FailureKind::Closed => return Err(failure),
            Err(failure) => inventory.problems.push(format!("its prompts are left out: {failure}")),
        }
        Ok(inventory)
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
        match schema::validate(&entry["inputSchema"]) {
            Ok(schema) => self.tools.push(ListedTool {
                name: name(entry).to_owned(),
                spec: ToolSpec::new(full_name, description(entry), schema),
                read_only: entry["annotations"]["readOnlyHint"] == true,
            }),
            Err(problem) => self.problems.push(format!("`{full_name}` is left out: its input schema {problem}")),
        }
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
