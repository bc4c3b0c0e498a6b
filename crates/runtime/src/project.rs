//! The skills, agents, plugins and output styles that the project's and the user's files define.

use std::{collections::BTreeMap, path::Path};

use agent_context::{Layout, Library, Plugin, SUBAGENT_PROMPT};
use agent_core::{PermissionMode, subagent::AgentDefinition};
use serde::Deserialize;

use crate::{
    Provider, SettingSource, SetupError,
    error::ResultExt,
    sources::{MANAGED_FOLDER, Sources, TextFile},
};

const GENERAL_PURPOSE: &str = "general-purpose";

pub(crate) struct Project {
    pub library: Library,
    /// The agent definitions, with the default one first.
    pub agents: Vec<AgentDefinition>,
    /// The definition that the main conversation runs as, which `--agent` names.
    pub main_agent: Option<AgentDefinition>,
    pub output_style: String,
    pub notices: Vec<String>,
}

/// One entry of `--agents`.
#[derive(Deserialize)]
struct FlagAgent {
    isolation: Option<String>,
    #[serde(flatten)]
    agent: AgentDefinition,
}

/// Where project files are looked for, and which of them count.
pub(crate) fn layout(sources: &Sources) -> Result<Layout, SetupError> {
    let paths = &sources.paths;
    if !paths.plugin_folders.is_empty() {
        sources.check_sideload("--plugin-dir")?;
    }
    let mut layout = Layout::new(&paths.root)
        .extra_folders(&paths.added_folders)
        .plugin_folders(&paths.plugin_folders)
        .user_source(sources.reads(SettingSource::User))
        .project_source(sources.reads(SettingSource::Project))
        .local_source(sources.reads(SettingSource::Local))
        .inline_commands(!sources.restricts(|settings| settings.disable_skill_shell_execution))
        .own_skills(!sources.is_plugin_only("skills"))
        .own_agents(!sources.is_plugin_only("agents"))
        .trusted(sources.trusted);
    for (name, limit) in sources.settings().flat_map(|settings| settings.skill_overrides.iter().flatten()) {
        layout = layout.skill_override(name, *limit);
    }
    if !sources.options.bare {
        layout = layout.managed_folder(MANAGED_FOLDER);
    }
    layout = sources.options.skills.iter().fold(layout, Layout::model_skills);
    layout = paths.home.iter().fold(layout, Layout::home);
    layout = paths.user_folder.iter().fold(layout, Layout::user_folder);
    let excludes = sources.layers.iter().flat_map(|layer| {
        let globs = layer.settings.claude_md_excludes.iter();
        globs.map(|glob| if layer.folder == paths.root { glob.clone() } else { glob_from(&layer.folder, glob) })
    });
    layout.excludes(excludes).context("claudeMdExcludes")
}

/// Makes a glob absolute from this folder, unless it is absolute already or matches at any depth.
fn glob_from(folder: &Path, glob: &str) -> String {
    if glob.starts_with('/') || glob.starts_with("**") {
        return glob.to_owned();
    }
    format!("{}/{glob}", globset::escape(folder.to_string_lossy().trim_end_matches('/')))
}

impl Project {
    pub(crate) fn resolve(sources: &Sources, library: Library) -> Result<Self, SetupError> {
        let mut notices = library.notices().to_vec();
        let main_name = sources.pick().flag(sources.options.agent.as_ref()).setting(|file| file.agent.as_ref()).value();
        let agents = agents(sources, &library, main_name, &mut notices)?;
        let main_agent = main_name.map(|name| {
            agents.iter().find(|agent| agent.name == *name).cloned().ok_or_else(|| {
                let known = agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(", ");
                // The notices may name the cause: a file that was skipped.
                let problem = format!("there is no agent `{name}`; there are {known}. {}", notices.join(" "));
                SetupError::new("--agent", problem.trim_end())
            })
        });

        let mut output_style = sources.setting(|settings| settings.output_style.as_deref()).unwrap_or("default");
        if !output_style.eq_ignore_ascii_case("default") && library.output_style(output_style).is_none() {
            notices.push(format!("There is no output style `{output_style}`, so the default applies."));
            output_style = "default";
        }
        Ok(Self {
            main_agent: main_agent.transpose()?,
            output_style: output_style.to_owned(),
            library,
            agents,
            notices,
        })
    }

    /// Finds a definition by name. `Explore` and `Plan`, which skills written for `claude` use, are read-only agents.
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

/// The definitions from files and, over them, from `--agents`. The default one comes first.
fn agents(
    sources: &Sources,
    library: &Library,
    main_name: Option<&String>,
    notices: &mut Vec<String>,
) -> Result<Vec<AgentDefinition>, SetupError> {
    let mut by_name: BTreeMap<_, _> = library.agents().map(|agent| (agent.name.clone(), agent.clone())).collect();
    for (name, agent) in &mut by_name {
        if sources.options.strict_mcp_config && agent.mcp_servers.take().is_some() {
            notices.push(format!("Ignored `mcpServers` of the agent {name}: --strict-mcp-config is set."));
        }
        // The file may be the checkout's, and an untrusted checkout must not choose the provider that gets its code.
        let is_untrusted_main = !sources.trusted && main_name == Some(name);
        if is_untrusted_main && agent.model.take_if(|model| Provider::from_prefix(model).is_some()).is_some() {
            let remedy = "name it with --model, or pass --trust-project";
            notices.push(format!("Ignored `model` of the agent {name}: it chooses a provider; {remedy}."));
        }
    }
    if let Some(json) = &sources.options.agents {
        sources.check_sideload("--agents")?;
        let given: BTreeMap<String, FlagAgent> = TextFile::from_flag("--agents", json, &sources.paths.root)?.parse()?;
        for (name, FlagAgent { isolation, mut agent }) in given {
            notices.extend(isolation.map(|_| format!("Ignored `isolation` of the agent {name}: it is not supported.")));
            agent.name.clone_from(&name);
            by_name.insert(name, agent);
        }
    }
    let default = by_name.remove(GENERAL_PURPOSE).unwrap_or_else(general_purpose);
    Ok(std::iter::once(default).chain(by_name.into_values()).collect())
}

fn general_purpose() -> AgentDefinition {
    let mut agent = AgentDefinition::default();
    agent.name = GENERAL_PURPOSE.to_owned();
    agent.description = "Any research or coding job, with the same tools as you".to_owned();
    agent.prompt = SUBAGENT_PROMPT.to_owned();
    agent
}

/// The entries of an agent's `mcpServers`: names of the run's servers, or objects that declare servers of its own.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_entries(agent: &AgentDefinition) -> impl Iterator<Item = &serde_json::Value> {
    agent.mcp_servers.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}
