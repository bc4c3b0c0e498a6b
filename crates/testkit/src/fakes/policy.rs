use std::{collections::HashMap, path::Path};

use agent_core::{Access, Behavior, Decision, PermissionPolicy, Question, ToolUse};

/// A [`PermissionPolicy`] that goes by the tool's name alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct FixedPolicy {
    by_tool: HashMap<String, Behavior>,
    otherwise: Behavior,
}

impl FixedPolicy {
    /// Allows every tool that is not named later.
    pub fn allow_all() -> Self {
        Self { by_tool: HashMap::new(), otherwise: Behavior::Allow }
    }

    /// Denies every tool that is not named later.
    pub fn deny_all() -> Self {
        Self { by_tool: HashMap::new(), otherwise: Behavior::Deny }
    }

    fn with(mut self, tool: &str, behavior: Behavior) -> Self {
        self.by_tool.insert(tool.to_owned(), behavior);
        self
    }

    /// Allows this tool.
    pub fn allow(self, tool: &str) -> Self {
        self.with(tool, Behavior::Allow)
    }

    /// Asks about this tool.
    pub fn ask(self, tool: &str) -> Self {
        self.with(tool, Behavior::Ask)
    }

    /// Denies this tool.
    pub fn deny(self, tool: &str) -> Self {
        self.with(tool, Behavior::Deny)
    }
}

impl PermissionPolicy for FixedPolicy {
    fn judge(&self, call: &ToolUse, _: &Access, _: &Path) -> Decision {
        let mut question = Question::new(format!("{} is not allowed by the test's policy.", call.name));
        match self.by_tool.get(&call.name).unwrap_or(&self.otherwise) {
            Behavior::Allow => Decision::Allow,
            Behavior::Ask => {
                question.allow_rules.push(call.name.clone());
                Decision::Ask(question)
            }
            Behavior::Deny => {
                question.binding = true;
                Decision::Deny(question)
            }
        }
    }
}
