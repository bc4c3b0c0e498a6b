//! The tools that a model has been shown.

use std::{collections::HashSet, sync::Arc};

use agent_core::{Prefix, Tool, ToolSpec, tool::current_tool_name};

use super::deferred;

pub(super) struct ToolSet {
    offered: Vec<Arc<dyn Tool>>,
    /// The tools of which the model is shown only the names.
    deferred: Vec<Arc<dyn Tool>>,
}

impl ToolSet {
    /// The API rejects a list that holds a name twice, so only the first of each name is taken.
    pub(super) fn new(tools: impl Iterator<Item = Arc<dyn Tool>>) -> Self {
        let mut names = HashSet::new();
        Self { offered: tools.filter(|tool| names.insert(tool.spec().name.clone())).collect(), deferred: Vec::new() }
    }

    /// Defers the tools that allow it, if they take more than this many tokens together.
    pub(super) fn defer_above(&mut self, tokens: u64) {
        let (deferrable, fixed): (Vec<_>, Vec<_>) = self.offered.iter().cloned().partition(|tool| tool.is_deferrable());
        let is_name_taken = self.offered.iter().any(|tool| deferred::NAMES.contains(&&*tool.spec().name));
        let size = || Prefix::new(Default::default(), specs_of(&deferrable)).estimated_tokens();
        if !deferrable.is_empty() && !is_name_taken && size() > tokens {
            self.offered = fixed.into_iter().chain(deferred::tools(deferrable.clone())).collect();
            self.deferred = deferrable;
        }
    }

    pub(super) fn specs(&self) -> Vec<ToolSpec> {
        specs_of(&self.offered)
    }

    pub(super) fn deferred_names(&self) -> Vec<String> {
        self.deferred.iter().map(|tool| tool.spec().name.clone()).collect()
    }

    /// Finds a tool by its current or former name. The error goes to the model.
    pub(super) fn find(&self, name: &str) -> Result<Arc<dyn Tool>, String> {
        let named =
            |name: &str| self.offered.iter().chain(&self.deferred).find(|tool| tool.spec().name == name).cloned();
        named(name).or_else(|| named(current_tool_name(name))).ok_or_else(|| {
            let names: Vec<_> = self.offered.iter().map(|tool| tool.spec().name.as_str()).collect();
            let offered = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("There is no tool named `{name}`. Tools on offer: {offered}.")
        })
    }
}

/// Instructions that several tools share follow the description of the first.
fn specs_of(tools: &[Arc<dyn Tool>]) -> Vec<ToolSpec> {
    let (mut specs, mut given) = (Vec::new(), HashSet::new());
    for tool in tools {
        let mut spec = tool.spec().clone();
        if let Some(instructions) = tool.instructions().filter(|instructions| given.insert(*instructions)) {
            spec.description = format!("{}\n\n{instructions}", spec.description).trim_start().to_owned();
        }
        specs.push(spec);
    }
    specs
}
