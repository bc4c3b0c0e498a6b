use std::sync::Arc;

use agent_core::{
    Access, PartError, Secrets, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait, off_thread,
    tool::{CallEffects, Concurrency, TurnEffect, names},
};
use jsonschema::{ValidationError, Validator};
use serde_json::{Value, json};

const MAX_ERRORS: usize = 20;
/// The cap on one validation error, which quotes the value at fault and could repeat the whole answer.
const MAX_ERROR_CHARACTERS: usize = 400;
/// The argument that holds an answer whose schema cannot be a tool's.
const WRAPPER: &str = "value";

const DESCRIPTION: &str = "Gives your final answer and ends the run. Call it once, when the work is done; an answer \
    in plain text does not count. If the answer does not fit the schema, you are told why and can call it again.";

/// Takes the turn's answer as a value that fits the caller's JSON Schema.
///
/// A call's [`TurnEffect`] says whether it fits; counting the tries is the loop's job. `format` is not enforced.
#[derive(Debug)]
pub struct StructuredOutput {
    spec: ToolSpec,
    validator: Arc<Validator>,
    is_wrapped: bool,
}

/// Why a schema cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a usable JSON Schema: {0}")]
pub struct SchemaError(String);

impl StructuredOutput {
    /// Compiles a schema of any draft from 4 to 2020-12. A `$ref` to a URL or a file is an error, and is never opened.
    pub fn new(schema: &Value) -> Result<Self, SchemaError> {
        if !schema.is_object() {
            return Err(SchemaError("it must be a JSON object".to_owned()));
        }
        let options = jsonschema::options().offline().should_validate_formats(false);
        let validator = options.build(schema).map_err(|error| SchemaError(describe(&error)))?;
        // The API takes only a plain object's schema for a tool.
        let is_wrapped =
            schema["type"] != "object" || ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(key).is_some());
        let offered = if is_wrapped { wrap(schema.clone()) } else { schema.clone() };
        let spec = ToolSpec::new(names::STRUCTURED_OUTPUT, DESCRIPTION, offered);
        Ok(Self { spec, validator: Arc::new(validator), is_wrapped })
    }

    /// Validates a call's arguments, and returns the answer or a list of errors.
    async fn check(&self, input: &Value, secrets: &Secrets) -> Result<Value, String> {
        let answer = if self.is_wrapped { input.get(WRAPPER) } else { Some(input) };
        let answer = answer.ok_or_else(|| format!("- The answer goes in the argument `{WRAPPER}`."))?.clone();
        let mut names = input.as_object().into_iter().flat_map(|arguments| arguments.keys());
        if let Some(name) = names.find(|name| self.is_wrapped && *name != WRAPPER) {
            return Err(format!("- There is no argument `{name:.MAX_ERROR_CHARACTERS$}`, only `{WRAPPER}`."));
        }
        // Masking the answer later could make it invalid.
        let mut masked = answer.clone();
        secrets.mask_json(&mut masked);
        if let Some(mask) = secrets.find_mask_in_json(&masked) {
            return Err(format!("- It may hold neither a secret nor its mask, {mask}. Give the variable's name."));
        }
        let validator = self.validator.clone();
        off_thread(move || {
            let errors = validator.iter_errors(&answer).take(MAX_ERRORS);
            let lines: Vec<_> = errors.map(|error| format!("- {}", describe(&error))).collect();
            if lines.is_empty() { Ok(answer) } else { Err(lines.join("\n")) }
        })
        .await
    }
}

/// Nests a schema under `WRAPPER`. Its definitions move to the root, so that `$ref`s still resolve.
fn wrap(mut schema: Value) -> Value {
    let mut wrapper = json!({"type": "object", "required": [WRAPPER]});
    for key in ["$schema", "$defs", "definitions"] {
        if let Some(moved) = schema.as_object_mut().and_then(|fields| fields.shift_remove(key)) {
            wrapper[key] = moved;
        }
    }
    wrapper["properties"] = json!({WRAPPER: schema});
    wrapper
}

fn describe(error: &ValidationError) -> String {
    let mut problem = error.to_string();
    if problem.len() > MAX_ERROR_CHARACTERS {
        problem = format!("{:.MAX_ERROR_CHARACTERS$}", error.masked().to_string());
    }
    match error.instance_path().as_str() {
        "" => problem,
        path => format!("at {path}: {problem}"),
    }
}

#[async_trait]
impl Tool for StructuredOutput {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    // A wrong answer has to run, or it would not count as a try.
    fn inspect(&self, _input: &Value, _context: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::Exclusive))
    }

    async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
        let (mut output, effect) = match self.check(&call.input, &context.scope.secrets).await {
            Ok(answer) => (ToolOutput::text("The answer is accepted."), TurnEffect::Answer(answer)),
            Err(errors) => {
                let text =
                    format!("The answer does not fit the schema. Correct it and send all of it again.\n{errors}");
                (ToolOutput::error(text), TurnEffect::WrongAnswer)
            }
        };
        output.effect = Some(effect);
        output
    }
}
