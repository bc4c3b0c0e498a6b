//! Finds the servers that flags and files declare.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use agent_context::Plugin;
use agent_core::{AgentDefinition, Extra, split_rule_list};
use agent_mcp::{McpError, McpServers, ServerConfig};
use agent_process::Launcher;
use serde::Deserialize;
use serde_json::Value;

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
    mcp_servers: Extra,
}

/// `.mcp.json`, `~/.claude.json`, or one project's part of the latter.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object with `mcpServers`")]
struct FoundFile {
    mcp_servers: Extra,
    disabled_mcpjson_servers: Vec<String>,
    disabled_mcp_servers: Vec<String>,
    projects: HashMap<PathBuf, FoundFile>,
}

impl Declared {
    /// Reads files, so it runs off the async runtime's threads. Variables come from what `launcher` gives to children,
    /// so that an entry cannot hand a server the engine's own credentials.
    pub(crate) fn read(config: &Config, project: &Project, launcher: &Launcher) -> Result<Self, SetupError> {
        let mut declared = Self::default();
        if !config.options.strict_mcp_config {
            let without = config.options.plugin_dirs_without_mcp.iter();
            let without: Vec<_> = without.filter_map(|folder| config.locate(folder).canonicalize().ok()).collect();
            for plugin in project.library.plugins().iter().filter(|plugin| !without.contains(&plugin.path)) {
                let qualified = |(name, entry)| (format!("plugin:{}:{name}", plugin.name), entry);
                let servers = plugin.mcp_servers.clone().into_iter().map(qualified).collect();
                declared.add(config, launcher, (format!("the plugin {}", plugin.name), servers), Some(plugin));
            }
            for source in declared.discover(config)? {
                declared.add(config, launcher, source, None);
            }
        }
        if let Some(agent) = &project.persona {
            declared.servers.append(&mut Self::of_agent(config, project, agent, launcher).servers);
        }
        for value in &config.options.mcp_configs {
            let source = Source::of_flag("--mcp-config", value, &config.root)?;
            let servers = source.parse::<FlagFile>()?.mcp_servers;
            declared.add(config, launcher, (source.name, servers), None);
        }
        Ok(declared)
    }

    /// The servers that this agent declares for itself.
    pub(crate) fn of_agent(config: &Config, project: &Project, agent: &AgentDefinition, launcher: &Launcher) -> Self {
        let servers = entries_of(agent).filter_map(Value::as_object).flat_map(Extra::clone).collect();
        let mut declared = Self::default();
        declared.add(config, launcher, (format!("the agent {}", agent.name), servers), project.plugin_of(agent));
        declared
    }

    fn add(
        &mut self,
        config: &Config,
        launcher: &Launcher,
        (source, servers): (String, Extra),
        plugin: Option<&Plugin>,
    ) {
        for (name, entry) in servers {
            let variable = |name: &str| match (name, plugin) {
                ("CLAUDE_PROJECT_DIR", _) => config.root.to_str().map(str::to_owned),
                ("CLAUDE_PLUGIN_ROOT", Some(plugin)) => plugin.path.to_str().map(str::to_owned),
                _ => launcher.variable(name)?.to_str().map(str::to_owned),
            };
            let (parsed, required) = (ServerConfig::parse(&entry, variable), entry["required"] == true);
            parsed.iter().for_each(|server| mask_secrets(server, config));
            self.servers.insert(name, Entry { config: parsed, required, source: source.clone() });
        }
    }

    /// The servers of each file, weakest first.
    fn discover(&mut self, config: &Config) -> Result<Vec<(String, Extra)>, SetupError> {
        let (user_path, mut user) = self.user_file(config);
        let local = user.projects.remove(&config.root).unwrap_or_default();
        let mut sources = Vec::new();
        if config.reads(SettingSource::User) {
            sources.push((user_path.clone(), user.mcp_servers));
        }
        if config.reads(SettingSource::Project) {
            let mut disabled = config.listed(|settings| &settings.disabled_mcpjson_servers);
            disabled.extend(local.disabled_mcpjson_servers);
            if let Some(mut source) = self.project_file(config)? {
                self.drop_servers(&mut source, &disabled, "disabledMcpjsonServers names it");
                sources.push(source);
            }
        }
        if config.reads(SettingSource::Local) {
            sources.push((user_path, local.mcp_servers));
        }
        for source in &mut sources {
            self.drop_servers(source, &local.disabled_mcp_servers, "disabledMcpServers names it");
        }
        Ok(sources)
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

    fn project_file(&mut self, config: &Config) -> Result<Option<(String, Extra)>, SetupError> {
        let path = config.root.join(".mcp.json");
        if !config.trusted {
            self.ignored.extend(path.exists().then(|| Ignored::loudly(path.display(), "its MCP servers", UNTRUSTED)));
            return Ok(None);
        }
        let Some(source) = Source::discovered(&path, None)? else { return Ok(None) };
        let servers = source.parse::<FoundFile>()?.mcp_servers;
        Ok(Some((source.name, servers)))
    }

    fn drop_servers(&mut self, (source, servers): &mut (String, Extra), names: &[String], why: &str) {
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
