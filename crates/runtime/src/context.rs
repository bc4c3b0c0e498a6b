//! The system prompt and the context that open the main conversation.

use std::path::PathBuf;

use agent_context::{Context, Layout};
use agent_core::permission::ReadFilter;
use agent_process::Launcher;

use crate::{
    SetupError,
    error::ResultExt,
    memory::MemoryConfig,
    project::Project,
    sources::{Sources, TextFile},
};

pub(crate) struct ContextConfig {
    layout: Layout,
    system_prompt: Option<String>,
    appended_prompt: Option<String>,
    output_style: Option<String>,
    memory_folder: Option<PathBuf>,
    system_context: bool,
    user_context: bool,
}

impl ContextConfig {
    pub(crate) fn resolve(
        sources: &Sources,
        layout: Layout,
        project: &Project,
        memory: &MemoryConfig,
    ) -> Result<Self, SetupError> {
        let (options, main_agent) = (&sources.options, project.main_agent.as_ref());
        let file_then_text = |flag: &str, file: &Option<PathBuf>, text: &Option<String>| {
            let file = file.as_ref().map(|path| TextFile::open(&sources.paths.absolute(path)).context(flag));
            let parts = file.transpose()?.map(|file| file.text).into_iter().chain(text.clone());
            Ok(parts.reduce(|first, second| format!("{}\n\n{second}", first.trim_end())))
        };
        let prompt = file_then_text("--system-prompt-file", &options.system_prompt_file, &options.system_prompt)?;
        // A caller's own system prompt gets no memory instructions, unless a setting asks for them.
        let wants_memory = prompt.is_none() || sources.opted_in(|settings| settings.auto_memory_enabled);
        let main_memory = memory.folder.clone().filter(|_| wants_memory);
        // The SDKs send an empty prompt when their caller gives none.
        let prompt = prompt.filter(|prompt| !prompt.is_empty() || main_agent.is_none());
        Ok(Self {
            layout,
            system_prompt: sources.pick().flag(prompt).agent(main_agent.map(|agent| project.prompt_of(agent))).value(),
            appended_prompt: file_then_text(
                "--append-system-prompt-file",
                &options.append_system_prompt_file,
                &options.append_system_prompt,
            )?,
            output_style: project.library.output_style(&project.output_style).map(str::to_owned),
            memory_folder: main_agent.and_then(|agent| memory.folder_of(agent)).or(main_memory),
            system_context: !options.no_system_context && !options.bare,
            user_context: !options.no_user_context,
        })
    }

    pub(crate) fn build(self, launcher: Launcher, read_filter: Option<ReadFilter>) -> Context {
        let mut context = Context::new(self.layout.read_filter(read_filter), launcher)
            .system_context(self.system_context)
            .user_context(self.user_context);
        context = self.system_prompt.into_iter().fold(context, Context::system_prompt);
        context = self.appended_prompt.into_iter().fold(context, Context::append_system_prompt);
        context = self.output_style.into_iter().fold(context, Context::output_style);
        self.memory_folder.into_iter().fold(context, Context::memory_folder)
    }
}
