//! Decides which of the declared servers the settings let start.

use agent_context::Plugin;
use agent_mcp::{ServerConfig, ServerList};
use agent_process::Launcher;

use crate::{
    SetupError,
    error::ResultExt,
    sources::{Sources, TextFile},
};

pub(super) struct ServerFilter {
    denied: Vec<ServerList>,
    /// The `allowedMcpServers` lists. A server must be on each.
    allowed: Vec<ServerList>,
    /// The path of `managed-mcp.json`, if it exists.
    managed_file: Option<String>,
    plugin_only: bool,
}

impl ServerFilter {
    pub(super) fn resolve(
        sources: &Sources,
        launcher: &Launcher,
        managed_file: Option<&TextFile>,
    ) -> Result<Self, SetupError> {
        let variable = |name: &str| match name {
            "CLAUDE_PROJECT_DIR" => sources.paths.root.to_str().map(str::to_owned),
            _ => launcher.variable(name)?.to_str().map(str::to_owned),
        };
        let denied = sources.layers.iter().filter_map(|layer| {
            let list = ServerList::parse(layer.settings.denied_mcp_servers.as_ref()?, variable);
            Some(list.context(format_args!("deniedMcpServers of {}", layer.name)))
        });
        let managed_only = sources.managed(|settings| settings.allow_managed_mcp_servers_only) == Some(true);
        let allowed = sources.allow_lists(managed_only, |settings| settings.allowed_mcp_servers.as_ref());
        let allowed = allowed.iter().map(|list| ServerList::parse(list, variable).context("allowedMcpServers"));
        Ok(Self {
            denied: denied.collect::<Result<_, _>>()?,
            allowed: allowed.collect::<Result<_, _>>()?,
            managed_file: managed_file.map(|file| file.name.clone()),
            plugin_only: sources.is_plugin_only("mcp"),
        })
    }

    pub(super) fn is_managed(&self, source: &str) -> bool {
        self.managed_file.as_deref() == Some(source)
    }

    /// Why this server, which `source` declares, may not start, if that is so.
    pub(super) fn violation(
        &self,
        name: &str,
        server: &ServerConfig,
        source: &str,
        plugin: Option<&Plugin>,
    ) -> Option<&'static str> {
        // A plugin's server is also known by the name that the plugin gives it.
        let own_name = plugin.and_then(|_| name.splitn(3, ':').nth(2)).unwrap_or(name);
        if self.denied.iter().any(|list| list.denies(name, server) || list.denies(own_name, server)) {
            Some("deniedMcpServers names it")
        } else if !self.allowed.iter().all(|list| list.allows(name, server)) {
            Some("allowedMcpServers does not list it")
        } else if self.is_managed(source) || server.is_hosted() {
            None
        } else if self.managed_file.is_some() {
            Some("only the servers of managed-mcp.json may start")
        } else {
            (plugin.is_none() && self.plugin_only).then_some("strictPluginOnlyCustomization is set")
        }
    }
}
