//! One schema that a provider rejects fails a whole request, so each tool's is translated into what all of them take.

mod aliases;
mod drafts;
mod root;

pub(crate) use aliases::Aliases;
use serde_json::{Value, json};

const MAX_BYTES: usize = 256 * 1024;
const MAX_DROPPED: usize = 50;

pub(crate) struct Translated {
    pub schema: Value,
    /// What the schema can no longer say, as text for the tool's description.
    pub constraints: String,
    pub aliases: Aliases,
    /// The places of the malformed keywords that were left out.
    pub dropped: Vec<String>,
}

/// The error says what is wrong with the schema.
pub(crate) fn translate(schema: &Value) -> Result<Translated, String> {
    let mut schema = match schema {
        Value::Null => json!({}),
        Value::Object(_) if schema.to_string().len() <= MAX_BYTES => schema.clone(),
        Value::Object(_) => return Err(format!("is larger than {} KiB", MAX_BYTES >> 10)),
        _ => return Err("is not a JSON object".to_owned()),
    };
    drafts::upgrade(&mut schema);
    let dropped = drop_malformed(&mut schema)?;
    let constraints = root::flatten(&mut schema)?;
    let aliases = Aliases::apply(&mut schema);
    Ok(Translated { schema, constraints, aliases, dropped })
}

/// Removes what draft 2020-12 does not allow. That only widens a schema, and the server checks its own arguments.
fn drop_malformed(schema: &mut Value) -> Result<Vec<String>, String> {
    let mut dropped = Vec::new();
    while let Err(error) = jsonschema::draft202012::meta::validate(schema) {
        let place = error.instance_path().to_string();
        if dropped.len() == MAX_DROPPED || remove(schema, &place).is_none() {
            return Err(format!("is malformed at {place:.200}"));
        }
        dropped.push(place);
    }
    Ok(dropped)
}

fn remove(schema: &mut Value, pointer: &str) -> Option<()> {
    let (parent, last) = pointer.rsplit_once('/')?;
    let is_property = parent.ends_with("/properties");
    match schema.pointer_mut(parent)? {
        Value::Array(items) => drop(items.remove(last.parse().ok().filter(|index| *index < items.len())?)),
        Value::Object(fields) => {
            let key = last.replace("~1", "/").replace("~0", "~");
            // The argument itself stays, and may be anything.
            if is_property && fields.get(&key) != Some(&json!({})) {
                fields.insert(key, json!({}));
            } else {
                fields.shift_remove(&key)?;
            }
        }
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn any_schema() -> impl Strategy<Value = Value> {
        let words = "type|properties|required|items|anyOf|allOf|oneOf|not|enum|\\$ref|\\$defs|minimum|exclusiveMinimum|\
            additionalItems|object|array|string|#|#/\\$defs/type|\\$top|_top|ids\\[\\]|é{0,70}";
        let leaf = prop_oneof![words.prop_map(Value::from), any::<bool>().prop_map(Value::from), Just(json!(1))];
        let value = leaf.prop_recursive(4, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((words, inner), 0..4).prop_map(Value::from_iter),
            ]
        });
        prop::collection::vec((words, value), 0..6).prop_map(Value::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_is_offered_is_what_providers_take(schema in any_schema()) {
            let Ok(Translated { schema, .. }) = translate(&schema) else { return Ok(()) };
            prop_assert!(jsonschema::draft202012::meta::is_valid(&schema), "{schema}");
            prop_assert_eq!(&schema["type"], "object");
            prop_assert!(["allOf", "anyOf", "oneOf", "not", "enum", "$ref"].iter().all(|key| schema.get(key).is_none()));
            for key in schema["properties"].as_object().unwrap().keys() {
                let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
                prop_assert!((1..=64).contains(&key.len()) && key.bytes().all(is_allowed), "{key}");
            }
        }
    }
}
