//! What the project's and the user's files offer: instructions, skills, agents and memory.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use agent_context::{Context, Layout, Library, Plugin, SUBAGENT_PROMPT};
use agent_core::{
    PermissionMode,
    permission::ReadFilter,
    subagent::{AgentDefinition, MemoryScope},
};
use agent_process::Launcher;
use serde::Deserialize;

use crate::{
    SettingSource, SetupError,
    config::{Config, MANAGED_FOLDER, Source},
    error::About,
    models::provider_prefix,
};

const GENERAL_PURPOSE: &str = "general-purpose";

/// The texts that flags give or name.
pub(crate) struct Given {
    system_prompt: Option<String>,
    appended: Option<String>,
    agents: BTreeMap<String, GivenAgent>,
}

#[derive(Deserialize)]
struct GivenAgent {
    isolation: Option<String>,
    #[serde(flatten)]
    agent: AgentDefinition,
}

impl Given {
    /// Reads files, so it runs off the async runtime's threads.
    pub(crate) fn read(config: &Config) -> Result<Self, SetupError> {
        let options = &config.options;
        let joined = |flag: &str, file: &Option<PathBuf>, text: &Option<String>| {
            let from_file = file.as_ref().map(|path| Source::named(&config.locate(path)).about(flag)).transpose()?;
            let parts = from_file.map(|source| source.text).into_iter().chain(text.clone());
            Ok(parts.reduce(|first, second| format!("{}\n\n{second}", first.trim_end())))
        };
        let agents = options.agents.as_ref().map(|json| Source::of_flag("--agents", json, &config.root)?.parse());
        Ok(Self {
            system_prompt: joined("--system-prompt-file", &options.system_prompt_file, &options.system_prompt)?,
            appended: joined(
                "--append-system-prompt-file",
                &options.append_system_prompt_file,
                &options.append_system_prompt,
            )?,
            agents: agents.transpose()?.unwrap_or_default(),
        })
    }
}

pub(crate) struct Project {
    pub library: Library,
    /// The default first.
    pub agents: Vec<AgentDefinition>,
    /// The definition that the main conversation takes on.
    pub persona: Option<AgentDefinition>,
    pub output_style: String,
    pub notices: Vec<String>,
    given: Given,
    layout: Layout,
}

/// Where the model keeps notes between runs, if it does.
pub(crate) fn memory_folder(config: &Config) -> Option<PathBuf> {
    let turned_off = config.setting(|settings| settings.auto_memory_enabled) == Some(false)
        || config.environment.is_on("CLAUDE_CODE_DISABLE_AUTO_MEMORY");
    let folder = config.user_folder.as_ref().filter(|_| !config.options.bare && !turned_off)?;
    Some(folder.join("projects").join(agent_session::project_key(&config.root)).join("memory"))
}

/// Where this agent keeps its own notes, if it does.
pub(crate) fn agent_memory_folder(config: &Config, agent: &AgentDefinition) -> Option<PathBuf> {
    let shared = match agent.memory.filter(|_| memory_folder(config).is_some())? {
        MemoryScope::User => config.user_folder.as_ref()?.join("agent-memory"),
        MemoryScope::Project => config.root.join(".claude/agent-memory"),
        MemoryScope::Local => config.root.join(".claude/agent-memory-local"),
    };
    Some(shared.join(agent.name.replace(|character: char| !character.is_alphanumeric() && character != '_', "-")))
}

fn layout(config: &Config, extra_folders: &[PathBuf]) -> Result<Layout, SetupError> {
    let mut layout = Layout::new(&config.root)
        .extra_folders(extra_folders)
        .plugin_folders(config.plugin_folders())
        .user_source(config.reads(SettingSource::User))
        .project_source(config.reads(SettingSource::Project))
        .local_source(config.reads(SettingSource::Local))
        .inline_commands(!config.restricts(|settings| settings.disable_skill_shell_execution))
        .own_skills(!config.is_plugin_only("skills"))
        .own_agents(!config.is_plugin_only("agents"))
        .trusted(config.trusted);
    for (name, limit) in config.layers.iter().flat_map(|layer| layer.settings.skill_overrides.iter().flatten()) {
        layout = layout.skill_override(name, *limit);
    }
    if !config.options.bare {
        layout = layout.managed_folder(Path::new(MANAGED_FOLDER));
    }
    if let Some(names) = &config.options.skills {
        layout = layout.model_skills(names);
    }
    if let Some(home) = &config.home {
        layout = layout.home(home);
    }
    if let Some(folder) = &config.user_folder {
        layout = layout.user_folder(folder);
    }
    let excludes = config.layers.iter().flat_map(|layer| {
        layer.settings.claude_md_excludes.iter().map(|glob| match layer.folder == config.root {
            true => glob.clone(),
            false => glob_from(&layer.folder, glob),
        })
    });
    layout.excludes(excludes).about("claudeMdExcludes")
}

/// The glob, made absolute from this folder unless it is so already or fits at any depth.
fn glob_from(folder: &Path, glob: &str) -> String {
    if glob.starts_with('/') || glob.starts_with("**") {
        return glob.to_owned();
    }
    format!("{}/{glob}", globset::escape(folder.to_string_lossy().trim_end_matches('/')))
}

impl Project {
    pub(crate) async fn discover(
        config: &Config,
        mut given: Given,
        extra_folders: &[PathBuf],
    ) -> Result<Self, SetupError> {
        let layout = layout(config, extra_folders)?;
        let library = Library::discover(&layout).await.about("--plugin-dir")?;
        let mut notices = library.notices().to_vec();

        let mut by_name: BTreeMap<_, _> = library.agents().map(|agent| (agent.name.clone(), agent.clone())).collect();
        for agent in by_name.values_mut().filter(|_| config.options.strict_mcp_config) {
            if agent.mcp_servers.take().is_some() {
                notices.push(format!("Ignored `mcpServers` of the agent {}: --strict-mcp-config is set.", agent.name));
            }
        }
        // Which of these files the checkout wrote is not known here, and it must not choose who gets its code.
        for agent in by_name.values_mut().filter(|_| !config.trusted) {
            if config.main_agent() == Some(&agent.name)
                && agent.model.take_if(|model| provider_prefix(model).is_some()).is_some()
            {
                let remedy = "name it with --model, or pass --trust-project";
                notices.push(format!("Ignored `model` of the agent {}: it chooses a provider; {remedy}.", agent.name));
            }
        }
        for (name, GivenAgent { isolation, mut agent }) in std::mem::take(&mut given.agents) {
            notices.extend(isolation.map(|_| format!("Ignored `isolation` of the agent {name}: it is not supported.")));
            agent.name.clone_from(&name);
            by_name.insert(name, agent);
        }
        let default = by_name.remove(GENERAL_PURPOSE).unwrap_or_else(general_purpose);
        let agents: Vec<_> = std::iter::once(default).chain(by_name.into_values()).collect();
        let persona = config.main_agent().map(|name| {
            let known = || agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(", ");
            let found = agents.iter().find(|agent| agent.name == *name).cloned();
            found.ok_or_else(|| {
                // The cause may be a file that was skipped.
                let problem = format!("there is no agent `{name}`; there are {}. {}", known(), notices.join(" "));
                SetupError::new("--agent", problem.trim_end())
            })
        });

        let mut output_style = config.setting(|settings| settings.output_style.as_deref()).unwrap_or("default");
        if !output_style.eq_ignore_ascii_case("default") && library.output_style(output_style).is_none() {
            notices.push(format!("There is no output style `{output_style}`, so the default applies."));
            output_style = "default";
        }
        Ok(Self {
            persona: persona.transpose()?,
            output_style: output_style.to_owned(),
            library,
            agents,
            notices,
            given,
            layout,
        })
    }

    /// The main conversation's context.
    pub(crate) fn context(&self, config: &Config, launcher: Launcher, read_filter: Option<ReadFilter>) -> Context {
        let mut context = Context::new(self.layout.clone().read_filter(read_filter), launcher)
            .system_context(!config.options.no_system_context && !config.options.bare)
            .user_context(!config.options.no_user_context);
        // The SDKs send an empty prompt when their caller gives none.
        let given = self.given.system_prompt.clone().filter(|prompt| !prompt.is_empty() || self.persona.is_none());
        if let Some(prompt) = given.or(self.persona.as_ref().map(|agent| self.prompt_of(agent))) {
            context = context.system_prompt(prompt);
        }
        if let Some(text) = &self.given.appended {
            context = context.append_system_prompt(text);
        }
        if let Some(style) = self.library.output_style(&self.output_style) {
            context = context.output_style(style);
        }
        // A caller's own prompt is all that they want said, unless they ask for memory too.
        let is_wanted = self.given.system_prompt.is_none() || config.opted_in(|settings| settings.auto_memory_enabled);
        let own = self.persona.as_ref().and_then(|agent| agent_memory_folder(config, agent));
        match own.or(memory_folder(config).filter(|_| is_wanted)) {
            Some(folder) => context.memory_folder(folder),
            None => context,
        }
    }

    /// The agent of this name. Skills written for `claude` fork into its built-in `Explore` and `Plan`, which only read.
    pub(crate) fn agent(&self, name: &str) -> Option<AgentDefinition> {
        self.agents.iter().find(|agent| agent.name == name).cloned().or_else(|| {
            let mut reader = matches!(name, "Explore" | "Plan").then(general_purpose)?;
            (reader.name, reader.permission_mode) = (name.to_owned(), Some(PermissionMode::Plan));
            Some(reader)
        })
    }

    pub(crate) fn plugin_of(&self, agent: &AgentDefinition) -> Option<&Plugin> {
        let (prefix, _) = agent.name.split_once(':')?;
        self.library.plugins().iter().find(|plugin| plugin.name == prefix)
    }

    /// An agent's system prompt, with the skills that it starts with.
    pub(crate) fn prompt_of(&self, agent: &AgentDefinition) -> String {
        let skills = agent.skills.iter().flatten().filter_map(|name| self.library.skill_text(name));
        std::iter::once(agent.prompt.clone()).chain(skills).collect::<Vec<_>>().join("\n\n")
    }
}

fn general_purpose() -> AgentDefinition {
    let mut agent = AgentDefinition::default();
    agent.name = GENERAL_PURPOSE.to_owned();
    agent.description = "Any research or coding job, with the same tools as you".to_owned();
    agent.prompt = SUBAGENT_PROMPT.to_owned();
    agent
}
