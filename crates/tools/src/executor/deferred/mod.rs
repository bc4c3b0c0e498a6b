//! Loads tools on demand.
//!
//! A definition arrives as the result of a search, and a second tool carries the call. So the request's list of tools
//! never changes, which keeps the prompt cache and signed thinking on every provider.

mod ranking;

use std::{collections::BTreeMap, sync::Arc};

use agent_core::{
    Access, OutputKind, PartError, Tool, ToolContext, ToolOutput, ToolSpec, ToolUse, async_trait,
    tool::{
        CallEffects, Concurrency,
        names::{CALL_DEFERRED_TOOL, TOOL_SEARCH},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::TypedTool;

pub(super) const NAMES: [&str; 2] = [TOOL_SEARCH, CALL_DEFERRED_TOOL];
/// Past this, the largest groups are listed by their size alone.
const MAX_LISTING_BYTES: usize = 6_000;
const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 20;
/// A further definition is added only while a result is shorter than this.
const MAX_RESULT_BYTES: usize = 24_000;
const MAX_QUERY_BYTES: usize = 2_000;
const CALL_USAGE: &str = "Give the tool's full name as `name`, and all of its arguments as one object in `arguments`.";

/// The two tools that take the place of these.
pub(super) fn tools(deferred: Vec<Arc<dyn Tool>>) -> [Arc<dyn Tool>; 2] {
    let schema = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}},
        "required": ["name", "arguments"],
    });
    let call =
        ToolSpec::new(CALL_DEFERRED_TOOL, "Calls a tool whose definition ToolSearch gave, by its full name.", schema);
    [ToolSearch(deferred).into_tool(), Arc::new(CallDeferredTool(call))]
}

struct ToolSearch(Vec<Arc<dyn Tool>>);

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// Tool names, or keywords
    query: String,
    max_results: Option<usize>,
}

#[async_trait]
impl TypedTool for ToolSearch {
    type Input = Query;

    fn describe(&self, schema: Value) -> ToolSpec {
        let description = format!(
            "Gives the definitions of the further tools below, which you then call with {CALL_DEFERRED_TOOL}. \
             A full name is the prefix and the name.\n{}",
            listing(&self.0)
        );
        ToolSpec::new(TOOL_SEARCH, description, schema)
    }

    fn validate(&self, input: &Query, _: &ToolContext) -> Result<(), PartError> {
        if input.query.len() > MAX_QUERY_BYTES {
            return Err(
                format!("The query is longer than {MAX_QUERY_BYTES} bytes. Give a few names or keywords.").into()
            );
        }
        Ok(())
    }

    fn effects(&self, _: Query, _: &ToolContext) -> Result<CallEffects, PartError> {
        Ok(CallEffects::new(Access::Conversation, Concurrency::ReadOnly))
    }

    async fn call(&self, input: Query, _: &ToolUse, _: &ToolContext) -> Result<ToolOutput, PartError> {
        let specs: Vec<_> = self.0.iter().map(|tool| tool.spec()).collect();
        let found =
            ranking::search(&specs, &input.query, input.max_results.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS));
        if found.is_empty() {
            return Ok(ToolOutput::text(format!(
                "No tool matches. Use other keywords, or a name that {TOOL_SEARCH} lists."
            )));
        }
        let mut text = format!("Call these with {CALL_DEFERRED_TOOL}:");
        let (mut instructions, mut left_out) = (Vec::new(), Vec::new());
        for tool in found.into_iter().map(|index| &self.0[index]) {
            if text.len() >= MAX_RESULT_BYTES {
                left_out.push(tool.spec().name.as_str());
                continue;
            }
            text += &format!("\n{}", json!(tool.spec()));
            instructions.extend(tool.instructions().filter(|new| !instructions.contains(new)));
        }
        if !left_out.is_empty() {
            text += &format!("\nThese match too, and did not fit: {}", left_out.join(", "));
        }
        let mut output =
            ToolOutput::text([text.as_str()].into_iter().chain(instructions).collect::<Vec<_>>().join("\n\n"));
        // A definition that was cut would be of no use, and this kind has the higher limit.
        output.kind = OutputKind::File;
        Ok(output)
    }
}

/// A name's prefix, such as `mcp__server__`, and the rest.
fn split_name(name: &str) -> (&str, &str) {
    let rest = name.splitn(3, "__").nth(2).unwrap_or(name);
    name.split_at(name.len() - rest.len())
}

/// A line of names for each prefix.
fn listing(tools: &[Arc<dyn Tool>]) -> String {
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (prefix, name) in tools.iter().map(|tool| split_name(&tool.spec().name)) {
        groups.entry(prefix).or_default().push(name);
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(prefix, names)| (prefix, names.len(), names.join(" "))).collect();
    groups.sort_by_key(|(.., names)| names.len());
    let mut used = 0;
    let line = |(prefix, count, names): (&str, usize, String)| {
        used += names.len();
        let names = if used <= MAX_LISTING_BYTES { names } else { format!("{count} tools; search by keywords") };
        format!("{}: {names}", if prefix.is_empty() { "No prefix" } else { prefix })
    };
    groups.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A batch [unwraps](ToolUse::unwrapped) each well-formed call, so that rules and hooks judge the tool that is meant.
/// Only the others arrive here.
struct CallDeferredTool(ToolSpec);

#[async_trait]
impl Tool for CallDeferredTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn inspect(&self, _: &Value, _: &ToolContext) -> Result<CallEffects, PartError> {
        Err(CALL_USAGE.into())
    }

    async fn run(&self, _: &ToolUse, _: &ToolContext) -> ToolOutput {
        ToolOutput::error(CALL_USAGE)
    }
}
