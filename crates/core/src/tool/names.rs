/// Tools that were renamed, each with its former name, which models, rules and hosts still use.
const RENAMED_TOOLS: [(&str, &str); 1] = [("Agent", "Task")];

/// The name that a tool has today, given that or its former one.
pub fn current_tool_name(name: &str) -> &str {
    RENAMED_TOOLS.iter().find(|(_, former)| *former == name).map_or(name, |(current, _)| current)
}

/// The name that this tool once had, if it had another.
pub fn former_tool_name(name: &str) -> Option<&'static str> {
    RENAMED_TOOLS.iter().find(|(current, _)| *current == name).map(|(_, former)| *former)
}
