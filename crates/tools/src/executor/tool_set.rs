//! The tools that a model has been shown.

use std::{collections::HashSet, sync::Arc};

use agent_core::{Tool, ToolSpec, tool::current_tool_name};

pub(super) struct ToolSet(Vec<Arc<dyn Tool>>);

impl ToolSet {
    /// The API rejects a list that holds a name twice, so only the first of each name is taken.
    pub(super) fn new(tools: impl Iterator<Item = Arc<dyn Tool>>) -> Self {
        let mut names = HashSet::new();
        Self(tools.filter(|tool| names.insert(tool.spec().name.clone())).collect())
    }

    pub(super) fn specs(&self) -> Vec<ToolSpec> {
        self.0.iter().map(|tool| tool.spec().clone()).collect()
    }

    /// Finds a tool by its current or former name. The error goes to the model.
    pub(super) fn find(&self, name: &str) -> Result<Arc<dyn Tool>, String> {
        let named = |name: &str| self.0.iter().find(|tool| tool.spec().name == name).cloned();
        named(name).or_else(|| named(current_tool_name(name))).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|tool| tool.spec().name.as_str()).collect();
            let offered = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("There is no tool named `{name}`. Tools on offer: {offered}.")
        })
    }
}
