//! From the older drafts of JSON Schema to 2020-12.

use serde_json::{Map, Value, json};

const SCHEMA_MAPS: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
const SUBSCHEMAS: [&str; 14] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Rewrites a schema, or each of a list of schemas, and all below it.
pub(super) fn upgrade(schema: &mut Value) {
    let fields = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(upgrade),
        Value::Object(fields) => fields,
        _ => return,
    };
    if !fields.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("/2020-12/")) {
        fields.shift_remove("$schema");
    }
    upgrade_items(fields);
    upgrade_bounds(fields);
    upgrade_required(fields);
    for (keyword, value) in fields {
        if SUBSCHEMAS.contains(&keyword.as_str()) {
            upgrade(value);
        } else if let Some(named) = value.as_object_mut().filter(|_| SCHEMA_MAPS.contains(&keyword.as_str())) {
            named.values_mut().for_each(upgrade);
        }
    }
}

fn upgrade_items(fields: &mut Map<String, Value>) {
    if let Some(Value::Array(listed)) = fields.get_mut("items") {
        let listed = std::mem::take(listed);
        fields.extend((!listed.is_empty()).then(|| ("prefixItems".to_owned(), listed.into())));
        fields["items"] = fields.shift_remove("additionalItems").unwrap_or_else(|| json!({}));
    }
    // OpenAI rejects an array that does not say what it holds.
    if fields.get("type").is_some_and(|kind| super::root::has_type(kind, "array")) {
        fields.entry("items").or_insert_with(|| json!({}));
    }
}

/// Draft 4 marks a bound as exclusive with a boolean beside it.
fn upgrade_bounds(fields: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = fields.get(exclusive).and_then(Value::as_bool) {
            fields.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = fields.shift_remove(bound) {
                fields.insert(exclusive.to_owned(), bound);
            }
        }
    }
}

/// Draft 3 has each property say whether it is required.
fn upgrade_required(fields: &mut Map<String, Value>) {
    let mut names = Vec::new();
    for (name, property) in fields.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(property) =
            property.as_object_mut().filter(|property| property.get("required").is_some_and(Value::is_boolean))
            && property.shift_remove("required") == Some(Value::Bool(true))
        {
            names.push(Value::from(name.as_str()));
        }
    }
    super::root::require(fields, names);
}
