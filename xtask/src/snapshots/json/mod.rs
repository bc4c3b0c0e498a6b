//! The shapes of the JSON that the binary prints and stores, as scripted runs of it show them.

mod runs;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::Snapshots;
use crate::workspace::Workspace;

/// The fields whose values tell one kind of message from another.
const TAGS: &[&str] = &["/type", "/subtype", "/hook_event_name", "/request/subtype", "/response/request_id"];

/// Fields whose insides a model, the API or the user chooses.
const FOREIGN: &[&str] = &["event", "input", "input_schema", "structured_output", "tool_input"];

/// Fields whose keys are names, such as those of models.
const MAPS: &[&str] = &["modelUsage", "models"];

pub(crate) fn check(workspace: &Workspace, snapshots: &Snapshots) -> Result<()> {
    let mut shapes = BTreeMap::<_, BTreeSet<_>>::new();
    for (source, message) in runs::samples(&workspace.build_agent()?)? {
        shapes.entry(source.to_owned()).or_default().extend(shape(&message));
    }
    let lists: Vec<_> = shapes.into_iter().map(|(source, lines)| (source, String::from_iter(lines))).collect();
    snapshots.compare("json", &lists)
}

/// A line for each value in the message: the message's kind, the value's path and its type.
fn shape(message: &Value) -> BTreeSet<String> {
    let tags: Vec<_> = TAGS.iter().filter_map(|tag| message.pointer(tag)?.as_str()).collect();
    let mut lines = BTreeSet::new();
    describe(format!("{} ", tags.join("/")).trim_start(), "", message, &mut lines);
    lines
}

fn describe(path: &str, key: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        _ if FOREIGN.contains(&key) && value.is_object() => "any object",
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().for_each(|(name, field)| {
                let name = if MAPS.contains(&key) || name.contains('/') { "*" } else { name };
                describe(&format!("{path}.{name}"), name, field, lines);
            });
        }
        Value::Array(items) => {
            items.iter().for_each(|item| describe(&format!("{path}[]"), "", item, lines));
            "array"
        }
        Value::Object(_) => "object",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    lines.insert(format!("{path}: {kind}\n"));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shape_holds_our_names_and_types_and_nothing_that_varies() {
        let message = json!({
            "type": "result",
            "subtype": "success",
            "modelUsage": {"some-model": {"costUSD": 0.5}},
            "denials": [{"tool_input": {"command": "ls"}}],
        });
        let expected = "\
result/success .denials: array
result/success .denials[].tool_input: any object
result/success .modelUsage.*.costUSD: number
result/success .subtype: string
result/success .type: string
";
        assert_eq!(String::from_iter(shape(&message)), expected);
    }
}
