//! One malformed schema makes the API reject a whole request, so a tool's is checked before it is offered.

use serde_json::{Value, json};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MAX_BYTES: usize = 256 * 1024;

/// The schema as the API takes it, or what is wrong with it.
pub(crate) fn validate(schema: &Value) -> Result<Value, String> {
    let mut fields = match schema {
        Value::Null => return Ok(json!({"type": "object"})),
        Value::Object(fields) => fields.clone(),
        _ => return Err("is not a JSON object".to_owned()),
    };
    if fields.entry("type").or_insert("object".into()) != "object" {
        return Err("does not describe an object".to_owned());
    }
    if let Some(keyword) = COMBINATORS.iter().find(|keyword| fields.contains_key(**keyword)) {
        return Err(format!("has `{keyword}` at its top level, which the API rejects"));
    }
    if schema.to_string().len() > MAX_BYTES {
        return Err(format!("is larger than {} KiB", MAX_BYTES >> 10));
    }
    match malformed(schema) {
        Some(keyword) => Err(format!("has a malformed `{keyword}`")),
        None => Ok(fields.into()),
    }
}

/// The first keyword, at any depth, whose value has the wrong shape.
fn malformed(schema: &Value) -> Option<&str> {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    schema.as_object()?.iter().find_map(|(keyword, value)| {
        let fits = |fits: bool| fits.then(Vec::new);
        let inner: Option<Vec<&Value>> = match keyword.as_str() {
            "type" => fits(value.as_array().map_or(is_type(value), |names| names.iter().all(is_type))),
            "required" => fits(value.as_array().is_some_and(|names| names.iter().all(Value::is_string))),
            "enum" => fits(value.is_array()),
            "exclusiveMaximum" | "exclusiveMinimum" | "maximum" | "minimum" => fits(value.is_number()),
            "$defs" | "definitions" | "properties" => value.as_object().map(|named| named.values().collect()),
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => value.as_array().map(|listed| listed.iter().collect()),
            "additionalProperties" | "items" | "not" => Some(vec![value]),
            _ => fits(true),
        };
        match inner.filter(|inner| inner.iter().all(|schema| schema.is_object() || schema.is_boolean())) {
            Some(inner) => inner.into_iter().find_map(malformed),
            None => Some(keyword.as_str()),
        }
    })
}
