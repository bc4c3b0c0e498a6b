//! The Messages API takes only argument names that match `[a-zA-Z0-9_.-]{1,64}`, so others get an alias.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

const MAX_NAME: usize = 64;
/// Room for the number that tells two aliases apart.
const SUFFIX: usize = 6;

/// The server's name for each argument that the model knows by another.
#[derive(Default)]
pub(crate) struct Aliases(HashMap<String, String>);

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

impl Aliases {
    /// Renames the arguments of a flattened schema.
    pub(super) fn apply(schema: &mut Value) -> Self {
        let (mut aliases, mut renamed) = (Self::default(), Map::new());
        let Value::Object(properties) = schema["properties"].take() else { return aliases };
        for (name, property) in &properties {
            if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_allowed) {
                renamed.insert(name.clone(), property.clone());
                continue;
            }
            let stem: String =
                name.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(MAX_NAME - SUFFIX).collect();
            let (mut alias, mut number) = (stem.clone(), 1);
            while alias.is_empty() || properties.contains_key(&alias) || renamed.contains_key(&alias) {
                number += 1;
                alias = format!("{stem}_{number}");
            }
            let required = schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten();
            required.for_each(|listed| {
                if listed == name {
                    *listed = alias.as_str().into();
                }
            });
            renamed.insert(alias.clone(), described(property.clone(), name));
            aliases.0.insert(alias, name.clone());
        }
        // A required name with no property may be the same as an alias.
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            let mut seen = HashSet::new();
            required.retain(|name| seen.insert(name.to_string()));
        }
        schema["properties"] = renamed.into();
        aliases
    }

    /// A call's arguments under the server's own names.
    pub(crate) fn restore(&self, input: &Value) -> Value {
        let Some(arguments) = input.as_object() else { return input.clone() };
        arguments.iter().map(|(name, value)| (self.0.get(name).unwrap_or(name), value.clone())).collect()
    }
}

/// The server's own descriptions use the real name, so the model is told of it.
fn described(mut property: Value, name: &str) -> Value {
    if property.is_object() {
        let description = property["description"].as_str().unwrap_or_default();
        property["description"] = format!("Stands for `{name}`. {description}").trim_end().into();
    }
    property
}
