use std::sync::Arc;

use parking_lot::RwLock;

/// The MCP servers of a run, by what their tools' names begin with. Clones share one list.
///
/// A server's name may hold `__`, so only this list tells whether `mcp__db__prod__drop` belongs to `db` or `db__prod`.
#[derive(Clone, Debug, Default)]
pub struct McpPrefixes(Arc<RwLock<Vec<String>>>);

impl McpPrefixes {
    /// Adds a server by its prefix, such as `mcp__db__`.
    pub fn add(&self, prefix: String) {
        let mut prefixes = self.0.write();
        if !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }

    /// Whether a name such as `mcp__db` or `mcp__db__*`, which fits the start of this tool's, means the tool's own server.
    /// True for a tool that no server has.
    pub fn is_same_server(&self, name: &str, tool: &str) -> bool {
        let Some((first_word, _)) = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) else {
            return true;
        };
        let prefixes = self.0.read();
        let listed = prefixes.iter().filter(|prefix| tool.starts_with(*prefix)).map(String::len).max();
        let own = &tool[..listed.unwrap_or("mcp____".len() + first_word.len())];
        name == tool || own.strip_suffix("__") == Some(name) || (name.contains('*') && name.starts_with(own))
    }
}
