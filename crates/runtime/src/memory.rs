//! The folders in which the model keeps notes between runs.

use std::path::PathBuf;

use agent_core::subagent::{AgentDefinition, MemoryScope};

use crate::sources::Sources;

#[derive(Clone)]
pub(crate) struct MemoryConfig {
    /// The main conversation's folder, or `None` if memory is off.
    pub folder: Option<PathBuf>,
    user_folder: Option<PathBuf>,
    root: PathBuf,
}

impl MemoryConfig {
    pub(crate) fn resolve(sources: &Sources) -> Self {
        let is_off = sources.options.bare
            || sources.options.safe_mode
            || sources.setting(|settings| settings.auto_memory_enabled) == Some(false)
            || sources.environment.is_on("CLAUDE_CODE_DISABLE_AUTO_MEMORY");
        let (root, user_folder) = (sources.paths.root.clone(), sources.paths.user_folder.clone().filter(|_| !is_off));
        let key = agent_session::project_key(&root);
        let folder = user_folder.as_ref().map(|folder| folder.join("projects").join(key).join("memory"));
        Self { folder, user_folder, root }
    }

    /// The folder of an agent whose definition asks for a memory of its own.
    pub(crate) fn folder_of(&self, agent: &AgentDefinition) -> Option<PathBuf> {
        let user_folder = self.user_folder.as_ref()?;
        let parent = match agent.memory? {
            MemoryScope::User => user_folder.join("agent-memory"),
            MemoryScope::Project => self.root.join(".claude/agent-memory"),
            MemoryScope::Local => self.root.join(".claude/agent-memory-local"),
        };
        Some(parent.join(agent.name.replace(|character: char| !character.is_alphanumeric() && character != '_', "-")))
    }
}
