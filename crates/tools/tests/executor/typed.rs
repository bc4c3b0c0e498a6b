//! What `TypedTool` derives from an input type.

use std::sync::Arc;

use agent_core::{
    PartError, Scope, ToolContext, ToolExecutor, ToolOutput, ToolSpec, ToolUse, async_trait, tool::TurnEffect,
};
use agent_testkit::FixedPolicy;
use agent_tools::{Executor, TypedTool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

struct Paint;

/// Not for the model.
#[derive(Debug, Deserialize, JsonSchema)]
struct Input {
    /// What to
    /// paint
    title: String,
    #[schemars(range(min = 1))]
    coats: Option<u32>,
    finish: Option<Finish>,
    #[serde(default)]
    spots: Vec<Spot>,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Finish {
    /// Shines
    Gloss,
    /// Does not
    Matt,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Spot {
    size: usize,
}

#[async_trait]
impl TypedTool for Paint {
    type Input = Input;

    fn describe(&self, schema: Value) -> ToolSpec {
        ToolSpec::new("Paint", "Paints.", schema)
    }

    fn validate(&self, input: &Input, _: &ToolContext) -> Result<(), PartError> {
        if input.coats == Some(0) { Err("No coats.".into()) } else { Ok(()) }
    }

    async fn call(&self, input: Input, _: &ToolUse, _: &ToolContext) -> Result<ToolOutput, PartError> {
        let area: usize = input.spots.iter().map(|spot| spot.size).sum();
        Ok(ToolOutput::text(format!("{} {:?} {area}", input.title, input.finish)))
    }
}

#[test]
fn the_schema_holds_only_what_a_model_needs() {
    let finish = |name: &str, description: &str| json!({"type": "string", "const": name, "description": description});
    let spot = json!({"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]});
    let properties = json!({
        "title": {"type": "string", "description": "What to paint"},
        "coats": {"type": "integer", "minimum": 1},
        "finish": {"oneOf": [finish("Gloss", "Shines"), finish("Matt", "Does not")]},
        "spots": {"type": "array", "items": spot},
    });
    let expected = json!({"type": "object", "properties": properties, "required": ["title"]});
    assert_eq!(Paint.into_tool().spec().input_schema, expected);
}

#[tokio::test]
async fn arguments_are_parsed_and_validated_and_unknown_ones_are_named() {
    let executor = Executor::builder(Arc::new(FixedPolicy::allow_all())).tool(Paint.into_tool()).build();
    for (input, expected) in [
        (json!({"title": "door", "finish": "Matt", "coats": null, "spots": [{"size": 2}]}), "door Some(Matt) 2"),
        (json!({"title": "door", "spots": [{"size": 2, "depth": 1}]}), "has no argument `spots.depth`"),
        (json!({"title": "door", "coats": 0}), "No coats."),
        (json!({"title": 7, "coats": "2", "spots": "[{\"size\": \"2\"}, {\"size\": 3.0}]"}), "7 None 5"),
        (json!({"title": "door", "spots": [{"size": 2.5}]}), "Invalid argument `spots[0].size`"),
        (json!({}), "missing field `title`"),
    ] {
        let context = ToolContext::new(Scope::new("/"), Arc::default());
        let text = executor.run_all(vec![ToolUse::new("1", "Paint", input)], context).await[0].output.to_text();
        assert!(text.contains(expected), "{text}");
    }
}

#[tokio::test]
async fn a_value_takes_the_type_that_its_schema_means_and_a_valid_one_stays() {
    let number = json!({"$ref": "#/$defs/number"});
    for (schema, sent, taken) in [
        (json!({"type": "boolean"}), json!("True"), Some(json!(true))),
        (json!({"type": "array", "items": number}), json!("[\"1.5\"]"), Some(json!([1.5]))),
        (json!({"anyOf": [number, {"type": "null"}]}), json!("2"), Some(json!(2))),
        (json!({"type": "object", "additionalProperties": number}), json!({"a": "2"}), Some(json!({"a": 2}))),
        (json!({"anyOf": [number, {"type": "string"}]}), json!("2"), Some(json!("2"))),
        (json!({"type": ["array", "string"]}), json!("[1]"), Some(json!("[1]"))),
        (json!({}), json!("2"), Some(json!("2"))),
        (json!({"type": "integer"}), json!("2.5"), None),
        (json!({"type": "integer"}), json!("123456789012345678901234"), None),
        (json!({"type": "string"}), json!(2), None),
    ] {
        let whole = json!({"type": "object", "properties": {"v": schema}, "$defs": {"number": {"type": "number"}}});
        let tool = Arc::new(agent_tools::StructuredOutput::new(&whole).unwrap());
        let executor = Executor::builder(Arc::new(FixedPolicy::allow_all())).tool(tool).build();
        let call = ToolUse::new("1", "StructuredOutput", json!({"v": sent}));
        let outcomes = executor.run_all(vec![call], ToolContext::new(Scope::new("/"), Arc::default())).await;
        let expected = taken.map_or(TurnEffect::WrongAnswer, |taken| TurnEffect::Answer(json!({"v": taken})));
        assert_eq!(outcomes[0].output.effect, Some(expected), "{schema} {sent}");
    }
}
