//! The servers that a host adds and removes while the agent runs.

use std::{collections::BTreeMap, sync::Arc};

use agent_core::message::ExtraFields;
use agent_mcp::{McpError, McpServers, McpState, ServerConfig};
use agent_permissions::McpPrefixes;
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    McpConfig,
    declared::{DeclaredServers, ServerGroup, ServerParser},
};
use crate::SetupError;

/// What [`Controls::set_mcp_servers`](crate::Controls::set_mcp_servers) did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpChanges {
    /// The servers that are new, or whose entry changed.
    pub added: Vec<String>,
    /// The servers that were ended.
    pub removed: Vec<String>,
    /// Why each server that was asked for and is not connected is not.
    pub errors: BTreeMap<String, String>,
}

pub(crate) struct DynamicServers {
    parser: Arc<ServerParser>,
    prefixes: McpPrefixes,
    sideload_error: Option<SetupError>,
    /// The managed servers and that of the permission tool, which stay as they are.
    fixed: Vec<String>,
    /// The entries of the servers that the next call replaces. It is held for a whole call.
    entries: Mutex<BTreeMap<String, Value>>,
}

impl DynamicServers {
    pub(super) fn new(config: &McpConfig, servers: &McpServers) -> Self {
        let McpConfig { parser, prefixes, sideload_error, declared, .. } = config;
        let managed = declared.servers.iter().filter(|(_, server)| parser.filter.is_managed(&server.source));
        let deciding = config.permission_tool.as_ref().and_then(|tool| servers.server_of(tool));
        let fixed: Vec<_> = managed.map(|(name, _)| name.clone()).chain(deciding).collect();
        let hosted =
            declared.servers.iter().filter(|(name, server)| server.entry["type"] == "sdk" && !fixed.contains(name));
        let entries = Mutex::new(hosted.map(|(name, server)| (name.clone(), without_nulls(&server.entry))).collect());
        Self {
            parser: parser.clone(),
            prefixes: prefixes.clone(),
            sideload_error: sideload_error.clone(),
            fixed,
            entries,
        }
    }

    pub(crate) async fn set(&self, servers: &McpServers, wanted: ExtraFields) -> McpChanges {
        let (mut entries, mut changes) = (self.entries.lock().await, McpChanges::default());
        let mut kept = BTreeMap::new();
        for (name, entry) in wanted {
            let entry = without_nulls(&entry);
            let is_down = servers
                .status()
                .iter()
                .any(|status| status.name == name && matches!(status.state, McpState::Failed | McpState::NeedsAuth));
            if entries.get(&name) != Some(&entry) || is_down {
                match self.parse(&name, &entry) {
                    Ok(config) => {
                        self.prefixes.add(McpServers::tool_prefix(&name));
                        servers.add(&name, config).await;
                        changes.added.push(name.clone());
                    }
                    // The SDKs name all of their in-process servers in every call.
                    Err(_) if self.fixed.contains(&name) && entry["type"] == "sdk" => continue,
                    Err(error) => {
                        changes.errors.insert(name, self.parser.secrets.mask(&error).into_owned());
                        continue;
                    }
                }
            }
            kept.insert(name, entry);
        }
        for name in std::mem::replace(&mut *entries, kept).into_keys() {
            if !entries.contains_key(&name) && servers.remove(&name).await.is_ok() {
                changes.removed.push(name);
            }
        }
        for name in &changes.added {
            if let Err(McpError::Unavailable { cause, .. } | McpError::Unreachable { cause, .. }) =
                servers.ready(name).await
            {
                changes.errors.insert(name.clone(), cause);
            }
        }
        changes
    }

    /// The server of this entry, or why it may not start.
    fn parse(&self, name: &str, entry: &Value) -> Result<ServerConfig, String> {
        if self.fixed.iter().any(|fixed| fixed == name) {
            return Err("a managed server, or that of the permission tool, cannot be replaced".to_owned());
        }
        if let Some(error) = self.sideload_error.as_ref().filter(|_| entry["type"] != "sdk") {
            return Err(error.to_string());
        }
        let (mut declared, entries) =
            (DeclaredServers::default(), [(name.to_owned(), entry.clone())].into_iter().collect());
        self.parser.add(ServerGroup::new("the host".to_owned(), entries), &mut declared);
        match declared.servers.remove(name) {
            Some(server) => server.config.map_err(|error| error.to_string()),
            None => Err(declared.ignored.iter().map(ToString::to_string).collect()),
        }
    }
}

/// A key that is null means the same as none.
fn without_nulls(entry: &Value) -> Value {
    let mut entry = entry.clone();
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    entry
}
