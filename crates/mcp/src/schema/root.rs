//! Providers take only a plain object at a schema's top level.

use serde_json::{Map, Value, json};

/// The keywords that some provider rejects there.
const REJECTED: [&str; 7] = ["$ref", "allOf", "anyOf", "const", "enum", "not", "oneOf"];
const MAX_CONSTRAINT_CHARACTERS: usize = 2_000;
/// References may form a cycle.
const MAX_PARTS: usize = 200;

pub(super) fn has_type(kind: &Value, name: &str) -> bool {
    kind == name || kind.as_array().is_some_and(|names| names.contains(&name.into()))
}

pub(super) fn require(fields: &mut Map<String, Value>, names: impl IntoIterator<Item = Value>) {
    for name in names {
        if let Value::Array(required) = fields.entry("required").or_insert_with(|| json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

/// Merges the properties of the top level's combinators into it, and gives what it loses by that as a sentence.
/// The schema must be a valid one, and an object.
pub(super) fn flatten(schema: &mut Value) -> Result<String, String> {
    if schema.get("type").is_some_and(|kind| !has_type(kind, "object")) {
        return Err("does not describe an object".to_owned());
    }
    let original = schema.clone();
    let mut variants: Vec<(&String, Vec<&Value>)> = Vec::new();
    let mut required = Vec::new();
    for (part, always_holds) in parts(&original) {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            match variants.iter_mut().find(|(known, _)| *known == name) {
                // What the top level says of a property holds in every case.
                Some((_, known)) if known.contains(&property) || original["properties"].get(name).is_some() => {}
                Some((_, known)) => known.push(property),
                None => variants.push((name, vec![property])),
            }
        }
        required.extend(part["required"].as_array().filter(|_| always_holds).into_iter().flatten().cloned());
    }
    schema["type"] = "object".into();
    let merged = |(name, known): (_, Vec<&Value>)| {
        (name, if let [only] = known[..] { only.clone() } else { json!({"anyOf": known}) })
    };
    schema["properties"] = variants.into_iter().map(merged).collect();

    let fields = schema.as_object_mut().ok_or("is not a JSON object")?;
    require(fields, required);
    let lost: Map<_, _> = REJECTED.iter().filter_map(|keyword| fields.shift_remove_entry(*keyword)).collect();
    if lost.keys().all(|keyword| keyword == "$ref") {
        return Ok(String::new());
    }
    let lost = Value::from(lost).to_string();
    Ok(format!("The arguments must also fit this JSON Schema: {lost:.MAX_CONSTRAINT_CHARACTERS$}"))
}

/// The top level, and the schemas that it combines or refers to, each with whether it holds for every call.
fn parts(root: &Value) -> Vec<(&Value, bool)> {
    let (mut parts, mut next) = (vec![(root, true)], 0);
    while let Some(&(part, always_holds)) = parts.get(next).filter(|_| next < MAX_PARTS) {
        let target = part["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        // A reference can point into data, which nothing has checked.
        parts.extend(
            target
                .filter(|target| jsonschema::draft202012::meta::is_valid(target))
                .map(|target| (target, always_holds)),
        );
        for (keyword, holds) in [("allOf", always_holds), ("anyOf", false), ("oneOf", false)] {
            parts.extend(part[keyword].as_array().into_iter().flatten().map(|branch| (branch, holds)));
        }
        next += 1;
    }
    parts.truncate(MAX_PARTS);
    parts
}
