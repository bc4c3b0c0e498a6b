//! Finds the servers that flags and files declare.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use agent_context::Plugin;
use agent_core::{message::ExtraFields, permission::split_rule_list, subagent::AgentDefinition};
use agent_mcp::{McpError, McpServers, ServerConfig};
use agent_process::Launcher;
use serde::Deserialize;
use serde_json::Value;

use super::gate::Gate;
use crate::{
    SettingSource, SetupError,
    config::{Config, Ignored, Source, is_secret_value},
    project::Project,
};

const UNTRUSTED: &str = "the checkout is not trusted; pass --trust-project to apply it";
/// The user's file also holds another program's state, and grows.
const MAX_USER_FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct Declared {
    pub servers: BTreeMap<String, Entry>,
    pub ignored: Vec<Ignored>,
}

pub(crate) struct Entry {
    pub config: Result<ServerConfig, McpError>,
    pub required: bool,
    /// The file or flag that declares it.
    pub source: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object with `mcpServers`")]
struct FlagFile {
    mcp_servers: ExtraFields,
}

/// `.mcp.json`, `~/.claude.json`, or one project's part of the latter.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object with `mcpServers`")]
struct FoundFile {
    mcp_servers: ExtraFields,
    disabled_mcpjson_servers: Vec<String>,
    disabled_mcp_servers: Vec<String>,
    projects: HashMap<PathBuf, FoundFile>,
}

/// The servers of one file, flag, plugin or agent.
struct Group<'a> {
    source: String,
    servers: ExtraFields,
    plugin: Option<&'a Plugin>,
    /// Where its programs start, if not in the working folder.
    folder: Option<PathBuf>,
}

impl Group<'_> {
    fn new(source: String, servers: ExtraFields) -> Self {
        Self { source, servers, plugin: None, folder: None }
    }
}

impl Declared {
    /// Reads files, so it runs off the async runtime's threads. Variables come from what `launcher` gives to children,
    /// so that an entry cannot hand a server the engine's own credentials.
    pub(crate) fn read(config: &Config, project: &Project, launcher: &Launcher) -> Result<Self, SetupError> {
        let (mut declared, gate) = (Self::default(), Gate::of(config, launcher)?);
        let mut groups = Vec::new();
        if !config.options.strict_mcp_config {
            let without = config.options.plugin_dirs_without_mcp.iter();
            let without: Vec<_> = without.filter_map(|folder| config.locate(folder).canonicalize().ok()).collect();
            for plugin in project.library.plugins().iter().filter(|plugin| !without.contains(&plugin.path)) {
                let qualified = |(name, entry)| (format!("plugin:{}:{name}", plugin.name), entry);
                let servers = plugin.mcp_servers.clone().into_iter().map(qualified).collect();
                groups
                    .push(Group { plugin: Some(plugin), ..Group::new(format!("the plugin {}", plugin.name), servers) });
            }
            groups.extend(declared.discover(config)?);
        }
        groups.extend(project.persona.iter().map(|agent| group_of(project, agent)));
        for value in &config.options.mcp_configs {
            let source = Source::of_flag("--mcp-config", value, &config.root)?;
            let servers = source.parse::<FlagFile>()?.mcp_servers;
            // The SDKs name their own in-process servers with this flag.
            if servers.values().any(|entry| entry["type"] != "sdk") {
                config.refuse_sideload("--mcp-config")?;
            }
            groups.push(Group::new(source.name, servers));
        }
        if let Some(source) = config.managed_mcp.as_ref().filter(|_| !config.options.strict_mcp_config) {
            groups.push(Group::new(source.name.clone(), source.parse::<FoundFile>()?.mcp_servers));
        }
        groups.into_iter().for_each(|group| declared.add(config, launcher, &gate, group));
        Ok(declared)
    }

    /// The servers that this agent declares for itself.
    pub(crate) fn of_agent(
        config: &Config,
        project: &Project,
        agent: &AgentDefinition,
        launcher: &Launcher,
    ) -> Result<Self, SetupError> {
        let mut declared = Self::default();
        declared.add(config, launcher, &Gate::of(config, launcher)?, group_of(project, agent));
        Ok(declared)
    }

    fn add(&mut self, config: &Config, launcher: &Launcher, gate: &Gate<'_>, group: Group<'_>) {
        let Group { source, servers, plugin, folder } = group;
        let folder = folder.as_ref().unwrap_or(&config.root);
        for (name, entry) in servers {
            let variable = |name: &str| match (name, plugin) {
                ("CLAUDE_PROJECT_DIR", _) => folder.to_str().map(str::to_owned),
                ("CLAUDE_PLUGIN_ROOT", Some(plugin)) => plugin.path.to_str().map(str::to_owned),
                _ => launcher.variable(name)?.to_str().map(str::to_owned),
            };
            let mut parsed = ServerConfig::parse(&entry, variable).map(|server| server.in_folder(folder));
            let required = entry["required"] == true;
            parsed.iter().for_each(|server| mask_secrets(server, config));
            let objection = parsed.as_ref().ok().and_then(|server| gate.objection(&name, server, &source, plugin));
            match objection {
                // The run must fail without it, so it stays as a server that cannot start.
                Some(why) if required => parsed = Err(McpError::Config(why.to_owned())),
                Some(why) => {
                    self.ignored.push(Ignored::loudly(&source, format!("the MCP server {name}"), why));
                    continue;
                }
                None => {}
            }
            self.servers.insert(name, Entry { config: parsed, required, source: source.clone() });
        }
    }

    /// The servers of each file, weakest first.
    fn discover(&mut self, config: &Config) -> Result<Vec<Group<'static>>, SetupError> {
        let (user_path, mut user) = self.user_file(config);
        let folders: Vec<_> = config.project_folders().into_iter().rev().collect();
        let local: Vec<_> = folders.iter().map(|folder| user.projects.remove(folder).unwrap_or_default()).collect();
        let mut groups = Vec::new();
        if config.reads(SettingSource::User) {
            groups.push(Group::new(user_path.clone(), user.mcp_servers));
        }
        if config.reads(SettingSource::Project) {
            let mut disabled = config.listed(|settings| &settings.disabled_mcpjson_servers);
            disabled.extend(local.iter().flat_map(|local| local.disabled_mcpjson_servers.clone()));
            for folder in &folders {
                if let Some(mut group) = self.project_file(config, folder)? {
                    self.drop_servers(&mut group, &disabled, "disabledMcpjsonServers names it");
                    groups.push(group);
                }
            }
        }
        let disabled: Vec<_> = local.iter().flat_map(|local| local.disabled_mcp_servers.clone()).collect();
        if config.reads(SettingSource::Local) {
            groups.extend(folders.into_iter().zip(local).map(|(folder, local)| Group {
                folder: Some(folder),
                ..Group::new(user_path.clone(), local.mcp_servers)
            }));
        }
        for group in &mut groups {
            self.drop_servers(group, &disabled, "disabledMcpServers names it");
        }
        Ok(groups)
    }

    /// Another program rewrites this file as it runs, so one that cannot be read does not stop us.
    fn user_file(&mut self, config: &Config) -> (String, FoundFile) {
        let moved = config.environment.path("CLAUDE_CONFIG_DIR").is_some();
        let folder = if moved { &config.user_folder } else { &config.home };
        let is_read = [SettingSource::User, SettingSource::Local].into_iter().any(|source| config.reads(source));
        let Some(path) = folder.as_ref().filter(|_| is_read).map(|folder| folder.join(".claude.json")) else {
            return Default::default();
        };
        let source = Source::discovered(&path, Some(MAX_USER_FILE_BYTES));
        let file = source.and_then(|source| source.map(|source| source.parse()).transpose()).unwrap_or_else(|error| {
            self.ignored.push(Ignored::loudly(path.display(), "its MCP servers", &error.problem));
            None
        });
        (path.display().to_string(), file.unwrap_or_default())
    }

    fn project_file(&mut self, config: &Config, folder: &Path) -> Result<Option<Group<'static>>, SetupError> {
        let path = folder.join(".mcp.json");
        if !config.trusted {
            self.ignored.extend(path.exists().then(|| Ignored::loudly(path.display(), "its MCP servers", UNTRUSTED)));
            return Ok(None);
        }
        let Some(source) = Source::discovered(&path, None)? else { return Ok(None) };
        let servers = source.parse::<FoundFile>()?.mcp_servers;
        Ok(Some(Group { folder: Some(folder.to_owned()), ..Group::new(source.name, servers) }))
    }

    fn drop_servers(&mut self, Group { source, servers, .. }: &mut Group<'_>, names: &[String], why: &str) {
        for name in names.iter().filter(|name| servers.shift_remove(*name).is_some()) {
            self.ignored.push(Ignored::quietly(&source, format!("the MCP server {name}"), why));
        }
    }

    /// For `agent config`.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |(name, entry): (&String, &Entry)| match &entry.config {
            Ok(server) => format!("{name}: {server}  [{}]", entry.source),
            Err(error) => format!("{name}: not usable ({error})  [{}]", entry.source),
        };
        self.servers.iter().map(line).collect()
    }
}

fn group_of<'a>(project: &'a Project, agent: &AgentDefinition) -> Group<'a> {
    let servers = entries_of(agent).filter_map(Value::as_object).flat_map(ExtraFields::clone).collect();
    Group { plugin: project.plugin_of(agent), ..Group::new(format!("the agent {}", agent.name), servers) }
}

fn entries_of(agent: &AgentDefinition) -> impl Iterator<Item = &Value> {
    agent.mcp_servers.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

/// The agent's `tools`, if it has that list, with those of every server that it names or declares.
pub(crate) fn tools_of(agent: &AgentDefinition) -> Option<Vec<String>> {
    let servers = entries_of(agent).flat_map(|entry| match entry {
        Value::Object(declared) => declared.keys().cloned().collect(),
        names => split_rule_list(names.as_str().unwrap_or_default()),
    });
    Some(agent.tools.clone()?.into_iter().chain(servers.map(|name| McpServers::tool_prefix(&name) + "*")).collect())
}

/// A secret that is written in an entry is masked like one from the environment.
fn mask_secrets(server: &ServerConfig, config: &Config) {
    for (name, value) in server.given_values().into_iter().filter(|(_, value)| !value.contains("${")) {
        if name.ends_with("authorization") {
            config.secrets.add(name, value.rsplit(' ').next().unwrap_or(value));
        } else if is_secret_value(name, value) && !value.starts_with('/') {
            config.secrets.add(name, value);
        }
    }
}
