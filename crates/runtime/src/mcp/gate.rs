//! Decides which of the declared servers the settings let start.

use agent_context::Plugin;
use agent_mcp::{ServerConfig, ServerList};
use agent_process::Launcher;

use crate::{SetupError, config::Config, error::About};

pub(super) struct Gate<'a> {
    config: &'a Config,
    denied: Vec<ServerList>,
    /// A server must be on each of these.
    allowed: Vec<ServerList>,
}

impl<'a> Gate<'a> {
    pub(super) fn of(config: &'a Config, launcher: &Launcher) -> Result<Self, SetupError> {
        let variable = |name: &str| match name {
            "CLAUDE_PROJECT_DIR" => config.root.to_str().map(str::to_owned),
            _ => launcher.variable(name)?.to_str().map(str::to_owned),
        };
        let denied = config.layers.iter().filter_map(|layer| {
            let list = ServerList::parse(layer.settings.denied_mcp_servers.as_ref()?, variable);
            Some(list.about(format_args!("deniedMcpServers of {}", layer.name)))
        });
        let managed_only = config.managed(|settings| settings.allow_managed_mcp_servers_only) == Some(true);
        let allowed = config.allow_lists(managed_only, |settings| settings.allowed_mcp_servers.as_ref());
        let allowed = allowed.into_iter().map(|list| ServerList::parse(list, variable).about("allowedMcpServers"));
        Ok(Self { config, denied: denied.collect::<Result<_, _>>()?, allowed: allowed.collect::<Result<_, _>>()? })
    }

    /// Why this server, which `source` declares, may not start.
    pub(super) fn objection(
        &self,
        name: &str,
        server: &ServerConfig,
        source: &str,
        plugin: Option<&Plugin>,
    ) -> Option<&'static str> {
        // A plugin's server is also known by the name that the plugin gives it.
        let own_name = plugin.and_then(|_| name.splitn(3, ':').nth(2)).unwrap_or(name);
        let managed = self.config.managed_mcp.as_ref();
        let is_managed = managed.is_some_and(|file| file.name == source);
        if self.denied.iter().any(|list| list.denies(name, server) || list.denies(own_name, server)) {
            Some("deniedMcpServers names it")
        } else if !self.allowed.iter().all(|list| list.allows(name, server)) {
            Some("allowedMcpServers does not list it")
        } else if is_managed || server.is_hosted() {
            None
        } else if managed.is_some() {
            Some("only the servers of managed-mcp.json may start")
        } else {
            (plugin.is_none() && self.config.is_plugin_only("mcp")).then_some("strictPluginOnlyCustomization is set")
        }
    }
}
