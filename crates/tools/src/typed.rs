//! Tools whose arguments are a Rust type, from which the JSON Schema is derived.

use std::sync::{Arc, OnceLock};

use agent_core::{
    Access, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{CallEffects, Concurrency},
};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A tool that takes its arguments as a Rust type. [`into_tool`](Self::into_tool) makes a [`Tool`] of it, which
/// derives the schema, parses the arguments and refuses unknown ones. Errors go to the model.
#[async_trait]
pub trait TypedTool: Send + Sync + Sized + 'static {
    /// The arguments. The doc comment of each field describes it to the model.
    type Input: DeserializeOwned + JsonSchema + Send;

    /// Arguments that are accepted although the schema does not offer them. See [`Tool::unlisted_arguments`].
    const UNLISTED_ARGUMENTS: &[&str] = &[];

    /// The argument that holds a path, if one does. See [`Tool::path_argument`].
    const PATH_ARGUMENT: Option<&str> = None;

    /// Gives the tool its name and description. `schema` is derived from [`Input`](Self::Input).
    fn describe(&self, schema: Value) -> ToolSpec;

    /// Checks what the input's type cannot. It runs before `effects` and before `call`, and must not block.
    fn validate(&self, _input: &Self::Input, _context: &ToolContext) -> Result<(), PartError> {
        Ok(())
    }

    /// Says what a call would touch. By default a call needs a rule that names the tool, and runs alone.
    fn effects(&self, _input: Self::Input, _context: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Unknown, Concurrency::Exclusive))
    }

    /// Runs a call that has been allowed. Dropping the future must end whatever it started.
    async fn call(&self, input: Self::Input, call: &ToolUse, context: &ToolContext) -> Result<ToolOutput, PartError>;

    /// Wraps the tool for an [`Executor`](crate::Executor).
    fn into_tool(self) -> Arc<dyn Tool> {
        Arc::new(Adapter { tool: self, spec: OnceLock::new() })
    }
}

struct Adapter<T> {
    tool: T,
    spec: OnceLock<ToolSpec>,
}

/// Implements [`Tool`] for a type with a `spec: OnceLock<ToolSpec>` field. A blanket implementation could only be
/// written in the crate that defines `Tool`.
macro_rules! impl_tool {
    // A public built-in tool, which callers use as a `Tool` without `into_tool`.
    ($tool:ident) => {
        $crate::typed::impl_tool!([] $tool, $tool);
    };
    // A type that is the typed tool `$tool`, or holds it in `$field`.
    ([$($generics:tt)*] $type:ty, $tool:ty $(, $field:ident)?) => {
        #[async_trait]
        impl<$($generics)*> agent_core::Tool for $type {
            fn spec(&self) -> &ToolSpec {
                self.spec.get_or_init(|| $crate::typed::spec(&(*self)$(.$field)?))
            }

            fn unlisted_arguments(&self) -> Option<&[&str]> {
                Some(<$tool>::UNLISTED_ARGUMENTS)
            }

            fn path_argument(&self) -> Option<&str> {
                <$tool>::PATH_ARGUMENT
            }

            fn inspect(&self, input: &Value, context: &ToolContext) -> Result<CallEffects, PartError> {
                let tool = &(*self)$(.$field)?;
                tool.effects($crate::typed::parse(tool, input, context)?, context)
            }

            async fn run(&self, call: &ToolUse, context: &ToolContext) -> ToolOutput {
                let tool = &(*self)$(.$field)?;
                let run = async { tool.call($crate::typed::parse(tool, &call.input, context)?, call, context).await };
                run.await.unwrap_or_else(ToolOutput::error)
            }
        }
    };
}
pub(crate) use impl_tool;

impl_tool!([T: TypedTool] Adapter<T>, T, tool);

pub(crate) fn parse<T: TypedTool>(tool: &T, input: &Value, context: &ToolContext) -> Result<T::Input, PartError> {
    let input = serde_path_to_error::deserialize(input).map_err(|error| {
        let is_nested = error.path().iter().next().is_some();
        let subject = if is_nested { format!("argument `{}`", error.path()) } else { "arguments".to_owned() };
        format!("Invalid {subject}: {}. Check the tool's schema and call it again.", error.inner())
    })?;
    tool.validate(&input, context).map(|()| input)
}

pub(crate) fn spec<T: TypedTool>(tool: &T) -> ToolSpec {
    let mut settings = SchemaSettings::default().with_transform(RecursiveTransform(minimize));
    (settings.meta_schema, settings.inline_subschemas) = (None, true);
    let mut schema = settings.into_generator().into_root_schema_for::<T::Input>();
    // The input type's own doc comment is for programmers.
    schema.ensure_object().shift_remove("description");
    tool.describe(schema.into())
}

/// Removes what tells a model nothing, since every request pays for the schema: titles, the formats and lower bounds
/// of Rust's number types, and `null` as a way to leave an argument out.
fn minimize(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some([Value::Object(some), none]) = schema.get("anyOf").and_then(Value::as_array).map(Vec::as_slice)
        && *none == json!({"type": "null"})
    {
        let some = some.clone();
        schema.shift_remove("anyOf");
        schema.extend(some);
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [some, none] = &types[..]
        && none == "null"
    {
        schema["type"] = some.clone();
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    let is_number = schema.get("type").is_some_and(|kind| kind == "integer" || kind == "number");
    schema.retain(|key, value| match key.as_str() {
        "title" => false,
        "format" => !is_number,
        "minimum" => *value != 0,
        "default" => !value.is_null(),
        _ => true,
    });
    // A doc comment's line breaks only fit it to the source file.
    if let Some(Value::String(description)) = schema.shift_remove("description") {
        schema.insert("description".to_owned(), description.replace('\n', " ").into());
    }
}
