//! The skills, agents, plugins and output styles that the project's and the user's files define.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use agent_context::{EXPLORE_PROMPT, Layout, Library, PLAN_PROMPT, Plugin, SUBAGENT_PROMPT};
use agent_core::{
    PermissionMode,
    subagent::AgentDefinition,
    tool::names::{AGENT, EDIT, NOTEBOOK_EDIT, WRITE},
};
use parking_lot::Mutex;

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
    /// The style that the settings name, even if it has no file. The SDKs' callers check their settings by it.
    pub output_style: String,
    pub is_trusted: bool,
    pub notices: Vec<String>,
    /// The notices that subagents have given.
    reported: Mutex<HashSet<String>>,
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
        .installed_plugins(sources.installed_plugins.iter().cloned())
        .user_source(sources.customizes(SettingSource::User))
        .project_source(sources.customizes(SettingSource::Project))
        .local_source(sources.customizes(SettingSource::Local))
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
    layout = sources.original.iter().fold(layout, Layout::clone_of);
    layout = paths.home.iter().fold(layout, Layout::home);
    layout = paths.user_folder.iter().fold(layout, Layout::user_folder);
    let excludes = sources.layers.iter().flat_map(|layer| {
        let globs = layer.settings.claude_md_excludes.iter();
        globs.map(|glob| match glob.strip_prefix("~/").zip(paths.home.as_ref()) {
            Some((rest, home)) => glob_below(home, rest),
            None if layer.folder == paths.root || glob.starts_with('/') || glob.starts_with("**") => glob.clone(),
            None => glob_below(&layer.folder, glob),
        })
    });
    layout.excludes(excludes).context("claudeMdExcludes")
}

pub(crate) fn glob_below(folder: &Path, glob: &str) -> String {
    format!("{}/{glob}", globset::escape(folder.to_string_lossy().trim_end_matches('/')))
}

impl Project {
    pub(crate) fn resolve(sources: &Sources, library: Library) -> Result<Self, SetupError> {
        let mut notices = library.notices().to_vec();
        let main_name = sources.pick().flag(sources.options.agent.as_ref()).setting(|file| file.agent.as_ref()).value();
        let agents = agents(sources, &library, main_name, &mut notices)?;
        let main_agent = main_name.map(|name| {
            AgentDefinition::find(&agents, name).cloned().ok_or_else(|| {
                let known = agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(", ");
                // The notices may name the cause: a file that was skipped.
                let problem = format!("there is no agent `{name}`; there are {known}. {}", notices.join(" "));
                SetupError::new("--agent", problem.trim_end())
            })
        });

        let output_style = sources.setting(|settings| settings.output_style.as_deref()).unwrap_or("default");
        if !output_style.eq_ignore_ascii_case("default") && library.output_style(output_style).is_none() {
            notices.push(format!("There is no output style `{output_style}`, so the default applies."));
        }
        Ok(Self {
            main_agent: main_agent.transpose()?,
            output_style: output_style.to_owned(),
            library,
            agents,
            is_trusted: sources.trusted,
            notices,
            reported: Mutex::default(),
        })
    }

    /// Whether this notice is given for the first time. A kind of subagent may start many times.
    pub(crate) fn is_news(&self, notice: &str) -> bool {
        self.reported.lock().insert(notice.to_owned())
    }

    /// Creates the folders that `CLAUDE_PLUGIN_DATA` names, and blocks.
    pub(crate) fn create_data_folders(&self, notices: &mut Vec<String>) {
        for folder in self.library.plugins().iter().flat_map(|plugin| &plugin.data_folder) {
            if let Err(error) = std::fs::create_dir_all(folder) {
                notices.push(format!("The plugin's data folder {} cannot be made: {error}.", folder.display()));
            }
        }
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
        let short_name = name.rsplit(':').next().unwrap_or(name);
        let may_be_main = main_name.is_some_and(|main| main == name || main.eq_ignore_ascii_case(short_name));
        let is_untrusted_main = !sources.trusted && may_be_main;
        if is_untrusted_main && agent.model.take_if(|model| Provider::from_prefix(model).is_some()).is_some() {
            let remedy = "name it with --model, or pass --trust-project";
            notices.push(format!("Ignored `model` of the agent {name}: it chooses a provider; {remedy}."));
        }
    }
    if let Some(json) = &sources.options.agents {
        sources.check_sideload("--agents")?;
        let given: BTreeMap<String, AgentDefinition> =
            TextFile::from_flag("--agents", json, &sources.paths.root)?.parse()?;
        for (name, mut agent) in given {
            agent.name.clone_from(&name);
            by_name.insert(name, agent);
        }
    }
    let [general, explore, plan] = [
        (GENERAL_PURPOSE, "Any research or coding job, with the same tools as you", SUBAGENT_PROMPT),
        ("Explore", "Searches the code; only reads", EXPLORE_PROMPT),
        ("Plan", "Plans a change; only reads", PLAN_PROMPT),
    ]
    .map(|(name, description, prompt)| by_name.remove(name).unwrap_or_else(|| built_in(name, description, prompt)));
    Ok([general, explore, plan].into_iter().chain(by_name.into_values()).collect())
}

fn built_in(name: &str, description: &str, prompt: &str) -> AgentDefinition {
    let mut agent = AgentDefinition::default();
    (agent.name, agent.description, agent.prompt) = (name.to_owned(), description.to_owned(), prompt.to_owned());
    if name != GENERAL_PURPOSE {
        agent.permission_mode = Some(PermissionMode::Plan);
        agent.disallowed_tools = Some([AGENT, EDIT, NOTEBOOK_EDIT, WRITE].map(str::to_owned).into());
    }
    agent
}

/// The entries of an agent's `mcpServers`: names of the run's servers, or objects that declare servers of its own.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_entries(agent: &AgentDefinition) -> impl Iterator<Item = &serde_json::Value> {
    agent.mcp_servers.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}
