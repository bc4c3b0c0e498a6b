//! Recognises a reply that has neither tool calls nor an answer. A tool call written as text is never run.

use agent_core::{StopReason, ToolSpec};
use serde_json::Value;

/// How servers that imitate the API say that the model had finished.
const FINISHED: [&str; 6] = ["stop", "eos", "eos_token", "end", "complete", "completed"];
const THINKING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")];
/// How the chat templates of common models begin a tool call.
const CALL_MARKERS: [&str; 14] = [
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call|>",
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<｜tool▁calls▁begin｜>",
    "to=functions.",
];
/// The most places in a reply at which JSON is looked for, which keeps the search linear.
const MAX_JSON_STARTS: usize = 64;

/// Why a reply is not taken for the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NonAnswer {
    Empty,
    OnlyThinking,
    /// The stop reason announces a tool call, but the reply has none.
    MissingCall,
    CallAsText,
    UnknownStop(String),
}

impl NonAnswer {
    pub(super) fn of(text: &str, stop_reason: &StopReason, tools: &[ToolSpec]) -> Option<Self> {
        let words = without_thinking(text);
        match stop_reason {
            _ if !tools.is_empty() && holds_call(words, tools) => Some(Self::CallAsText),
            StopReason::ToolUse => Some(Self::MissingCall),
            _ if words.is_empty() && !text.trim().is_empty() => Some(Self::OnlyThinking),
            StopReason::Other(name) if !FINISHED.iter().any(|known| name.eq_ignore_ascii_case(known)) => {
                Some(Self::UnknownStop(name.clone()))
            }
            _ => None,
        }
    }

    /// The note that tells the model what was wrong.
    pub(super) fn note(&self) -> String {
        let fault = match self {
            Self::Empty => "held nothing that could be used.",
            Self::OnlyThinking => "held only thinking.",
            Self::MissingCall => "announced a tool call, but none arrived. Make the call again.",
            Self::CallAsText => "wrote a tool call as text, so nothing was run. Make it as a real tool call.",
            Self::UnknownStop(_) => "was ended by the server, and may be incomplete.",
        };
        format!("Your last reply {fault} Go on with the task, or give your final answer if it is done.")
    }

    /// The error for the user after `count` such replies.
    pub(super) fn error(&self, count: u32) -> String {
        let fault = match self {
            Self::Empty => return format!("The model gave {count} empty replies."),
            Self::UnknownStop(name) => {
                return format!("The model gave no answer in {count} replies. The last stopped with `{name:.64}`.");
            }
            Self::OnlyThinking => "held only thinking",
            Self::MissingCall => "announced a tool call and held none",
            Self::CallAsText => "was a tool call written as text, which is never run",
        };
        format!(
            "The model gave no answer in {count} replies. The last {fault}. With a local model, check that the \
             server's chat template renders and parses tool calls (in llama.cpp, --jinja and --chat-template-file)."
        )
    }
}

fn without_thinking(text: &str) -> &str {
    let mut text = text.trim();
    while let Some(end) = THINKING_TAGS.iter().find_map(|(start, end)| text.starts_with(start).then_some(end)) {
        text = text.split_once(end).map_or("", |(_, rest)| rest.trim_start());
    }
    // Some templates put the opening tag in the prompt.
    let is_unopened = |(start, end): &(&str, &str)| text.ends_with(end) && !text.contains(start);
    if THINKING_TAGS.iter().any(is_unopened) { "" } else { text }
}

fn holds_call(text: &str, tools: &[ToolSpec]) -> bool {
    // An answer may quote a marker as code, unless that quote is all there is.
    let only_fence = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let prose = text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2));
    let mut parts = prose.chain(only_fence.filter(|code| !code.contains("```")));
    let last_block = text.strip_suffix("```").unwrap_or(text).trim_end();
    parts.any(|part| has_call_marker(part, tools))
        || ends_with_json_call(last_block, tools)
        || ends_with_python_call(last_block, tools)
}

fn has_call_marker(prose: &str, tools: &[ToolSpec]) -> bool {
    let mut after_markers = CALL_MARKERS.iter().flat_map(|marker| prose.split(marker).skip(1));
    after_markers.any(|rest| {
        let rest = rest.trim_start().trim_start_matches('"');
        let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').next().unwrap_or_default();
        rest.is_empty() || rest.starts_with(['{', '[', '<']) || is_tool(name, tools)
    })
}

fn ends_with_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let follows_prose = |at: &usize| !text[..*at].trim_end_matches([' ', '\t']).ends_with([',', '[', '{']);
    let is_nested = |at: &usize| text[..*at].trim_end().ends_with("\":");
    let starts = text.match_indices(['{', '[']).map(|(at, _)| at).filter(|at| follows_prose(at) && !is_nested(at));
    text.ends_with(['}', ']'])
        && starts.take(MAX_JSON_STARTS).any(|at| serde_json::from_str(&text[at..]).is_ok_and(|v| is_call(&v, tools)))
}

fn is_call(value: &Value, tools: &[ToolSpec]) -> bool {
    if let Some(list) = value.as_array() {
        return list.first().is_some_and(|first| is_call(first, tools));
    }
    let field = |names: &[&str]| names.iter().find_map(|name| value.get(name));
    let name = field(&["name", "tool", "tool_name", "function"]).and_then(Value::as_str);
    let has_arguments = field(&["arguments", "parameters", "input", "args", "tool_input"]).is_some();
    (has_arguments && name.is_some_and(|name| is_tool(name, tools)))
        || field(&["function", "function_call", "tool_call", "tool_calls"]).is_some_and(|inner| is_call(inner, tools))
}

/// Matches a call such as `[Bash(command="ls")]`. The argument's name distinguishes it from a permission rule.
fn ends_with_python_call(text: &str, tools: &[ToolSpec]) -> bool {
    let line = text.lines().next_back().unwrap_or_default().trim().trim_start_matches('[').trim_end_matches(']');
    let Some((name, arguments)) = line.strip_suffix(')').and_then(|line| line.split_once('(')) else { return false };
    let Some((argument, _)) = arguments.split_once('=') else { return false };
    tools.iter().any(|tool| tool.name == name && tool.input_schema["properties"].get(argument.trim()).is_some())
}

fn is_tool(name: &str, tools: &[ToolSpec]) -> bool {
    tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(name))
}
