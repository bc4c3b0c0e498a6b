//! Gives a value the type that its JSON Schema asks for, where a model has sent it as another: `"2"` or `2.0` for `2`,
//! `"true"` for `true`, or a list or an object as a JSON string. A value of a type that the schema allows stays.

use serde_json::Value;

/// How many references and alternatives are followed for one value. Past that the value is left alone.
const MAX_STEPS: usize = 256;
/// Above this, a float may not be the integer that was written.
const MAX_EXACT: f64 = (1_u64 << 53) as f64;

pub(super) struct Coercion<'a> {
    pub(super) root: &'a Value,
    /// Whether an integer may stand for a string, as in `pages: 3`.
    pub(super) integers_as_text: bool,
}

impl<'a> Coercion<'a> {
    pub(super) fn apply(&self, value: &mut Value) {
        self.coerce(vec![self.root], value);
    }

    /// `schemas` are alternatives, of which the value must fit one.
    fn coerce(&self, schemas: Vec<&'a Value>, value: &mut Value) {
        let Some(typed) = self.typed_alternatives(schemas) else { return };
        let allows = |name: &str| typed.iter().any(|schema| has_type(schema, name));
        if let Some(converted) = self.converted(value, &allows) {
            *value = converted;
        }
        let of_type = |name| typed.iter().filter(move |schema| has_type(schema, name));
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.coerce(of_type("array").map(|schema| item_schema(schema, index)).collect(), item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.coerce(of_type("object").map(|schema| field_schema(schema, name)).collect(), field);
                }
            }
            _ => {}
        }
    }

    /// The alternatives, each with a `type`. `None` if one of them allows any type.
    fn typed_alternatives(&self, mut pending: Vec<&'a Value>) -> Option<Vec<&'a Value>> {
        let mut typed = Vec::new();
        for _ in 0..MAX_STEPS {
            let Some(schema) = pending.pop() else { return Some(typed) };
            if let Some(reference) = schema["$ref"].as_str() {
                pending.push(self.root.pointer(reference.strip_prefix('#')?)?);
            } else if !schema["type"].is_null() {
                typed.push(schema);
            } else if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
                pending.extend(choices);
            } else if *schema != false {
                // A value must fit all of these, so it must fit the first.
                pending.push(schema["allOf"].get(0)?);
            }
        }
        None
    }

    fn converted(&self, value: &Value, allows: &impl Fn(&str) -> bool) -> Option<Value> {
        if allows(type_of(value)) || (value.is_number() && allows("number")) {
            return None;
        }
        match value {
            Value::String(text) => {
                let parsed = serde_json::from_str(text).ok();
                let parsed = parsed.or_else(|| text.to_ascii_lowercase().parse().ok().map(Value::Bool))?;
                let fits = allows(type_of(&parsed)) || (parsed.is_number() && allows("number"));
                if fits { Some(parsed) } else { whole_number(&parsed).filter(|_| allows("integer")) }
            }
            Value::Number(number) if number.is_f64() => whole_number(value).filter(|_| allows("integer")),
            Value::Number(number) if self.integers_as_text && allows("string") => Some(number.to_string().into()),
            _ => None,
        }
    }
}

fn whole_number(value: &Value) -> Option<Value> {
    value
        .as_f64()
        .filter(|number| number.fract() == 0.0 && number.abs() < MAX_EXACT)
        .map(|number| (number as i64).into())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
}

fn item_schema(schema: &Value, index: usize) -> &Value {
    let by_position = schema["prefixItems"].get(index).or(schema["items"].get(index));
    by_position.unwrap_or(&schema["items"])
}

fn field_schema<'a>(schema: &'a Value, name: &str) -> &'a Value {
    let other = if schema.get("patternProperties").is_some() { &Value::Null } else { &schema["additionalProperties"] };
    schema["properties"].get(name).unwrap_or(other)
}
