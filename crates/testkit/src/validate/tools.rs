use std::collections::HashSet;

use serde_json::Value;

use super::is_identifier;
use crate::{
    Rejection,
    prompt::{blocks, string},
    rejection::require,
};

/// The API has been seen to allow both 64 and 128.
const MAX_NAME_BYTES: usize = 64;
const MAX_STRICT_TOOLS: usize = 20;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const COMBINATORS: [&str; 3] = ["oneOf", "allOf", "anyOf"];
const BOUNDS: [&str; 6] = ["minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"];

pub(super) fn check(body: &Value) -> Result<(), Rejection> {
    let tools = blocks(&body["tools"]);
    let mut names = HashSet::new();
    for (index, tool) in tools.iter().enumerate() {
        let name = string(&tool["name"]);
        require!(names.insert(name), "tools: Tool names must be unique.");
        if !matches!(string(&tool["type"]), "" | "custom") {
            continue;
        }
        require!(
            is_identifier(name) && name.len() <= MAX_NAME_BYTES,
            "tools.{index}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,{MAX_NAME_BYTES}}}$'"
        );
        let (schema, path) = (&tool["input_schema"], format!("tools.{index}.custom.input_schema"));
        require!(
            COMBINATORS.iter().all(|key| schema[key].is_null()),
            "{path}: input_schema does not support oneOf, allOf, or anyOf at the top level"
        );
        require!(schema["type"] == "object", "{path}.type: Input should be 'object'");
        check_schema(schema, &path, tool["strict"] == true)?;
    }
    let strict = tools.iter().filter(|tool| tool["strict"] == true).count();
    require!(strict <= MAX_STRICT_TOOLS, "Schema is too complex for compilation.");
    let format = &body["output_config"]["format"];
    if format.is_null() { Ok(()) } else { check_schema(&format["schema"], "output_config.format.schema", true) }
}

/// Checks the keywords that give a schema its shape.
fn check_schema(schema: &Value, path: &str, strict: bool) -> Result<(), Rejection> {
    let absent_or = |key: &str, is_right: fn(&Value) -> bool| schema.get(key).is_none_or(is_right);
    let well_formed = (schema.is_object() || schema.is_boolean())
        && blocks(&schema["type"]).iter().all(|name| TYPES.contains(&string(name)))
        && absent_or("properties", Value::is_object)
        && absent_or("required", Value::is_array)
        && absent_or("enum", Value::is_array)
        && COMBINATORS.iter().all(|key| absent_or(key, Value::is_array));
    require!(well_formed, "{path}: JSON schema is invalid. It must match JSON Schema draft 2020-12.");
    if strict {
        require!(
            schema["type"] != "object" || schema["additionalProperties"] == false,
            "{path}: For 'object' type, 'additionalProperties' must be explicitly set to false"
        );
        for bound in BOUNDS {
            require!(schema[bound].is_null(), "{path}: property '{bound}' is not supported");
        }
    }
    let named =
        ["properties", "$defs"].into_iter().filter_map(|key| schema[key].as_object()).flat_map(|map| map.values());
    let listed = COMBINATORS.iter().flat_map(|key| blocks(&schema[key]));
    named.chain(listed).chain(schema.get("items")).try_for_each(|inner| check_schema(inner, path, strict))
}
