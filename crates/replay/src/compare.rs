//! Whether the calls of a replay went as the recorded ones did.

use agent_core::{Message, Request, Role, ToolResult, ToolUse, text_of};
use serde::{Deserialize, Serialize};

use crate::Surroundings;

const EXCERPT_CHARACTERS: usize = 300;

/// How closely a replay must follow its recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// The same calls in the same order, and the same ones among them fail.
    #[default]
    Outcomes,
    /// Each call also gives the same text, apart from folders and volatile tokens.
    Exact,
}

/// What a recording keeps of a call's result.
#[derive(Serialize, Deserialize)]
pub(crate) struct CallResult {
    tool: String,
    failed: bool,
    /// A hash of the result's text.
    #[serde(default)]
    output: String,
    /// The random ids in the text, in order.
    #[serde(rename = "made_up", default, skip_serializing_if = "Vec::is_empty")]
    pub volatile_tokens: Vec<String>,
}

impl CallResult {
    pub(crate) fn newest_in(request: &Request, surroundings: &Surroundings) -> Vec<Self> {
        let results = newest_calls(request).map(|(call, result)| {
            let text = text_of(&result.content);
            let (output, volatile_tokens) = (surroundings.digest(&text), surroundings.volatile_tokens_in(&text));
            Self { tool: call.name.clone(), failed: result.is_error, output, volatile_tokens }
        });
        results.collect()
    }
}

/// The calls of the last reply in a request, with their results.
fn newest_calls(request: &Request) -> impl Iterator<Item = (&ToolUse, &ToolResult)> {
    let last_reply = request.messages.iter().rposition(|message| message.role() == Role::Assistant);
    let since = &request.messages[last_reply.unwrap_or(request.messages.len())..];
    since.iter().take(1).flat_map(Message::tool_uses).filter_map(move |call| {
        Some((call, since.iter().flat_map(Message::tool_results).find(|result| result.tool_use_id == call.id)?))
    })
}

impl Comparison {
    /// The first difference, in words. `now` is what `request` holds.
    pub(crate) fn difference(self, recorded: &[CallResult], now: &[CallResult], request: &Request) -> Option<String> {
        // The calls come from the recording, so results are missing only where a compaction has removed them.
        if recorded.is_empty() || now.is_empty() {
            return None;
        }
        let tools = |results: &[CallResult]| results.iter().map(|result| &*result.tool).collect::<Vec<_>>().join(", ");
        if tools(recorded) != tools(now) {
            return Some(format!("the calls were {} in the recording, and are {} now.", tools(recorded), tools(now)));
        }
        let mut calls = recorded.iter().zip(now).zip(newest_calls(request));
        calls.find_map(|((recorded, now), (call, result))| {
            let difference = match (recorded.failed, now.failed) {
                (false, true) => "succeeded in the recording, and failed now",
                (true, false) => "failed in the recording, and succeeded now",
                _ if self == Self::Exact && recorded.output != now.output => "gave other output in the recording",
                _ => return None,
            };
            let (name, input, output) = (&call.name, call.input.to_string(), text_of(&result.content));
            Some(format!("{name} {input:.EXCERPT_CHARACTERS$} {difference}. It gave: {output:.EXCERPT_CHARACTERS$}"))
        })
    }
}
