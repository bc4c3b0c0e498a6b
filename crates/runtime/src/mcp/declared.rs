//! Parses the entries that declare MCP servers.

use std::{collections::BTreeMap, path::PathBuf};

use agent_context::Plugin;
use agent_core::{Secrets, message::ExtraFields, subagent::AgentDefinition};
use agent_mcp::{McpError, ServerConfig};
use agent_process::Launcher;
use serde_json::Value;

use super::filter::ServerFilter;
use crate::{
    SetupError,
    project::{Project, mcp_entries},
    secrets::secrets_in,
    sources::{Ignored, Sources, TextFile},
};

#[derive(Default)]
pub(crate) struct DeclaredServers {
    pub(super) servers: BTreeMap<String, DeclaredServer>,
    pub ignored: Vec<Ignored>,
}

pub(super) struct DeclaredServer {
    pub config: Result<ServerConfig, McpError>,
    pub required: bool,
    /// The file or flag that declares the server.
    pub source: String,
    /// The entry as it was written.
    pub entry: Value,
}

impl DeclaredServers {
    /// One line for each server, for `agent config`.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |(name, server): (&String, &DeclaredServer)| match &server.config {
            Ok(config) => format!("{name}: {config}  [{}]", server.source),
            Err(error) => format!("{name}: not usable ({error})  [{}]", server.source),
        };
        self.servers.iter().map(line).collect()
    }
}

/// The unparsed entries of one file, flag, plugin or agent.
pub(super) struct ServerGroup<'a> {
    pub source: String,
    pub entries: ExtraFields,
    pub plugin: Option<&'a Plugin>,
    /// The folder in which the servers start, if that is not the working folder.
    pub folder: Option<PathBuf>,
}

impl<'a> ServerGroup<'a> {
    pub(super) fn new(source: String, entries: ExtraFields) -> Self {
        Self { source, entries, plugin: None, folder: None }
    }

    pub(super) fn of_agent(project: &'a Project, agent: &AgentDefinition) -> Self {
        let entries = mcp_entries(agent).filter_map(Value::as_object).flat_map(ExtraFields::clone).collect();
        Self { plugin: project.plugin_of(agent), ..Self::new(format!("the agent {}", agent.name), entries) }
    }
}

/// Expands the variables in an entry, masks its secrets and applies the settings' restrictions.
pub(super) struct ServerParser {
    pub root: PathBuf,
    /// Entries see only the variables of child processes, so they cannot give a server the agent's own credentials.
    pub launcher: Launcher,
    pub secrets: Secrets,
    pub filter: ServerFilter,
}

impl ServerParser {
    pub(super) fn resolve(
        sources: &Sources,
        launcher: &Launcher,
        managed_file: Option<&TextFile>,
    ) -> Result<Self, SetupError> {
        let filter = ServerFilter::resolve(sources, launcher, managed_file)?;
        Ok(Self {
            root: sources.paths.root.clone(),
            launcher: launcher.clone(),
            secrets: sources.secrets.clone(),
            filter,
        })
    }

    /// Adds the group's servers, each in place of an earlier one of the same name.
    pub(super) fn add(&self, group: ServerGroup<'_>, declared: &mut DeclaredServers) {
        let ServerGroup { source, entries, plugin, folder } = group;
        let folder = folder.as_ref().unwrap_or(&self.root);
        for (name, entry) in entries {
            let variable = |name: &str| match (name, plugin) {
                ("CLAUDE_PROJECT_DIR", _) => folder.to_str().map(str::to_owned),
                ("CLAUDE_PLUGIN_ROOT", Some(plugin)) => plugin.path.to_str().map(str::to_owned),
                ("CLAUDE_PLUGIN_DATA", Some(plugin)) => plugin.data_folder.as_ref()?.to_str().map(str::to_owned),
                _ => self.launcher.variable(name)?.to_str().map(str::to_owned),
            };
            let mut config = ServerConfig::parse(&entry, variable).map(|server| server.in_folder(folder));
            let required = entry["required"] == true;
            config.iter().for_each(|server| self.mask_secrets(server));
            match config.as_ref().ok().and_then(|server| self.filter.violation(&name, server, &source, plugin)) {
                // The run must fail without a required server, so it stays as one that cannot start.
                Some(why) if required => config = Err(McpError::Config(why.to_owned())),
                Some(why) => {
                    declared.ignored.push(Ignored::with_notice(&source, format!("the MCP server {name}"), why));
                    continue;
                }
                None => {}
            }
            declared.servers.insert(name, DeclaredServer { config, required, source: source.clone(), entry });
        }
    }

    /// A secret that is written in an entry is masked like one from the environment.
    fn mask_secrets(&self, server: &ServerConfig) {
        for (name, value) in server.env_and_headers().into_iter().filter(|(_, value)| !value.contains("${")) {
            if name.ends_with("authorization") {
                self.secrets.add(name, value.rsplit(' ').next().unwrap_or(value));
            } else if !value.starts_with('/') {
                secrets_in(name, value).into_iter().for_each(|secret| self.secrets.add(name, secret));
            }
        }
    }
}
