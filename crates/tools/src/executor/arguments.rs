//! What is done to every call's arguments before hooks, the policy or the tool see them.

use std::path::Path;

use agent_core::Tool;
use serde_json::Value;

use super::coerce::Coercion;
use crate::resolve_path_argument;

const MAX_NAMED: usize = 10;
const MAX_NAME_CHARACTERS: usize = 80;

/// Checks and normalises a call's arguments. Every tool's calls pass through here, as do the arguments that a hook or
/// an approver puts in their place. It blocks, and its error goes to the model.
pub(super) fn prepare(tool: &dyn Tool, input: &mut Value, cwd: &Path, home: Option<&Path>) -> Result<(), String> {
    if !input.is_object() {
        return Err("The arguments must be a JSON object.".to_owned());
    }
    // Only a typed tool lists its arguments. To any other, and to a caller's schema, `1` and `"1"` may differ.
    Coercion { root: &tool.spec().input_schema, integers_as_text: tool.unlisted_arguments().is_some() }.apply(input);
    refuse_unknown(tool, input)?;
    resolve_path_argument(tool, input, cwd, home)
}

/// Ignoring an unknown argument, such as `cwd`, would run a different call from the one that the model meant.
fn refuse_unknown(tool: &dyn Tool, input: &Value) -> Result<(), String> {
    let Some(unlisted) = tool.unlisted_arguments() else { return Ok(()) };
    let spec = tool.spec();
    let mut unknown = Vec::new();
    collect_unknown(&spec.input_schema, input, "", unlisted, &mut unknown);
    if unknown.is_empty() {
        return Ok(());
    }
    let known = spec.input_schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    Err(format!(
        "Not run: {} has no argument {}. Its arguments are {}. Check its schema and call it again.",
        spec.name,
        quoted(&unknown, " or "),
        quoted(known, ", ")
    ))
}

fn collect_unknown(schema: &Value, value: &Value, prefix: &str, unlisted: &[&str], unknown: &mut Vec<String>) {
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) if schema["items"].is_object() => {
            items.iter().for_each(|item| collect_unknown(&schema["items"], item, prefix, unlisted, unknown));
        }
        (Value::Object(fields), Some(properties)) => {
            // Some models send null for "not given", which asks for nothing.
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let name = format!("{prefix}{key}");
                if let Some(schema) = properties.get(key) {
                    collect_unknown(schema, value, &format!("{name}."), unlisted, unknown);
                } else if unknown.len() < MAX_NAMED && !unlisted.contains(&&*name) && !unknown.contains(&name) {
                    unknown.push(name);
                }
            }
        }
        _ => {}
    }
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a String>, separator: &str) -> String {
    names.into_iter().map(|name| format!("`{name:.MAX_NAME_CHARACTERS$}`")).collect::<Vec<_>>().join(separator)
}
