//! The parts of a prompt that both APIs write alike.

use agent_core::{ToolResult, message::Media, text_of};
use serde_json::{Value, json};

use super::Draft;

/// The parts of the system prompt that are not empty.
pub(super) fn system_parts<'a>(draft: &Draft<'a>) -> Vec<&'a str> {
    let system = draft.request.prefix.system();
    let parts = [&system.fixed, &system.appended, &system.snapshot].map(String::as_str);
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect()
}

/// Each tool's name, description and parameters. A tool without a schema is one that Anthropic's servers would run.
pub(super) fn functions(draft: &Draft<'_>) -> Vec<Value> {
    let tools = draft.request.prefix.tools().iter().filter(|tool| !tool.input_schema.is_null());
    let functions = tools.take(draft.quirks.max_tools.unwrap_or(usize::MAX)).map(|tool| {
        let mut parameters = tool.input_schema.clone();
        add_required_keywords(&mut parameters);
        json!({"name": tool.name, "description": tool.description, "parameters": parameters})
    });
    functions.collect()
}

/// OpenAI refuses a whole request for one object without `properties` or array without `items`. Empty ones allow the same.
fn add_required_keywords(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    for (kind, keyword) in [("object", "properties"), ("array", "items")] {
        let has_kind =
            |given: &Value| given == kind || given.as_array().is_some_and(|kinds| kinds.contains(&json!(kind)));
        if keywords.get("type").is_some_and(has_kind) {
            keywords.entry(keyword).or_insert_with(|| json!({}));
        }
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_required_keywords);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(add_required_keywords);
            }
            ("items" | "additionalProperties", inner) => add_required_keywords(inner),
            _ => {}
        }
    }
}

/// A result's text. Neither API has a flag for failure.
pub(super) fn result_text(result: &ToolResult) -> String {
    let text = text_of(&result.content);
    if result.is_error { format!("The call failed: {text}") } else { text }
}

/// The media's own URL, or its bytes as a `data:` URL.
pub(super) fn media_url(Media { source, .. }: &Media) -> Option<String> {
    match source["url"].as_str() {
        Some(url) => Some(url.to_owned()),
        None => Some(format!("data:{};base64,{}", source["media_type"].as_str()?, source["data"].as_str()?)),
    }
}
