//! The names of the built-in tools, for the crates that refer to a tool without depending on it.

#![expect(missing_docs, reason = "each constant is its own description")]

pub const AGENT: &str = "Agent";
pub const BASH: &str = "Bash";
pub const CALL_DEFERRED_TOOL: &str = "CallDeferredTool";
pub const EDIT: &str = "Edit";
pub const GIVE_UP: &str = "GiveUp";
pub const GLOB: &str = "Glob";
pub const GREP: &str = "Grep";
pub const NOTEBOOK_EDIT: &str = "NotebookEdit";
pub const READ: &str = "Read";
pub const SKILL: &str = "Skill";
pub const STRUCTURED_OUTPUT: &str = "StructuredOutput";
pub const TASK_OUTPUT: &str = "TaskOutput";
pub const TASK_STOP: &str = "TaskStop";
pub const TODO_WRITE: &str = "TodoWrite";
pub const TOOL_SEARCH: &str = "ToolSearch";
pub const WEB_FETCH: &str = "WebFetch";
pub const WEB_SEARCH: &str = "WebSearch";
pub const WRITE: &str = "Write";

/// Tools that were renamed, each with its former name, which models, rules and hosts still use.
const RENAMED_TOOLS: [(&str, &str); 1] = [(AGENT, "Task")];

/// The name that a tool has today, given that or its former one.
pub fn current_tool_name(name: &str) -> &str {
    RENAMED_TOOLS.iter().find(|(_, former)| *former == name).map_or(name, |(current, _)| current)
}

/// The name that this tool once had, if it had another.
pub fn former_tool_name(name: &str) -> Option<&'static str> {
    RENAMED_TOOLS.iter().find(|(current, _)| *current == name).map(|(_, former)| *former)
}

/// The rule with its tool's name corrected, if that is a built-in tool's in the wrong case.
pub fn with_correct_case(rule: &str) -> Option<String> {
    let (tool, rest) = rule.split_at(rule.find('(').unwrap_or(rule.len()));
    let names = [AGENT, BASH, EDIT, GLOB, GREP, NOTEBOOK_EDIT, READ, SKILL, TODO_WRITE, WEB_FETCH, WEB_SEARCH, WRITE];
    let meant = names.into_iter().find(|name| name.eq_ignore_ascii_case(tool.trim()) && *name != tool.trim())?;
    Some(format!("{meant}{rest}"))
}
