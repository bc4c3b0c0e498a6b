//! Finds the files, flags and plugins that declare MCP servers.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use agent_core::message::ExtraFields;
use serde::Deserialize;

use super::declared::ServerGroup;
use crate::{
    SettingSource, SetupError,
    project::Project,
    sources::{Ignored, MANAGED_FOLDER, Sources, TextFile, UNTRUSTED},
};

/// `~/.claude.json` also holds another program's state, and grows large.
const MAX_USER_FILE_BYTES: u64 = 64 << 20;

/// The value of `--mcp-config`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object with `mcpServers`")]
struct FlagFile {
    mcp_servers: ExtraFields,
}

/// `.mcp.json`, `~/.claude.json`, or one project's part of the latter.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object with `mcpServers`")]
struct McpFile {
    mcp_servers: ExtraFields,
    disabled_mcpjson_servers: Vec<String>,
    disabled_mcp_servers: Vec<String>,
    projects: HashMap<PathBuf, McpFile>,
}

/// Reads `managed-mcp.json`. If it exists, no other server may start.
pub(super) fn managed_file() -> Result<Option<TextFile>, SetupError> {
    TextFile::open_if_exists(&Path::new(MANAGED_FOLDER).join("managed-mcp.json"), None)
}

/// Every group of the main conversation's servers, weakest first.
pub(super) fn groups<'a>(
    sources: &Sources,
    project: &'a Project,
    managed_file: Option<TextFile>,
    ignored: &mut Vec<Ignored>,
) -> Result<Vec<ServerGroup<'a>>, SetupError> {
    let Sources { options, paths, .. } = sources;
    let mut groups = Vec::new();
    if !options.strict_mcp_config {
        let without_mcp = options.plugin_dirs_without_mcp.iter();
        let without_mcp: Vec<_> = without_mcp.filter_map(|folder| paths.absolute(folder).canonicalize().ok()).collect();
        for plugin in project.library.plugins().iter().filter(|plugin| !without_mcp.contains(&plugin.path)) {
            let qualified = |(name, entry)| (format!("plugin:{}:{name}", plugin.name), entry);
            let entries = plugin.mcp_servers.clone().into_iter().map(qualified).collect();
            let group = ServerGroup::new(format!("the plugin {}", plugin.name), entries);
            groups.push(ServerGroup { plugin: Some(plugin), ..group });
        }
        if !options.safe_mode {
            groups.extend(file_groups(sources, ignored)?);
        }
    }
    groups.extend(project.main_agent.iter().map(|agent| ServerGroup::of_agent(project, agent)));
    for value in &options.mcp_configs {
        let file = TextFile::from_flag("--mcp-config", value, &paths.root)?;
        let entries = file.parse::<FlagFile>()?.mcp_servers;
        // The SDKs name their own in-process servers with this flag.
        if entries.values().any(|entry| entry["type"] != "sdk") {
            sources.check_sideload("--mcp-config")?;
        }
        groups.push(ServerGroup::new(file.name, entries));
    }
    if let Some(file) = managed_file.filter(|_| !options.strict_mcp_config) {
        groups.push(ServerGroup::new(file.name.clone(), file.parse::<McpFile>()?.mcp_servers));
    }
    Ok(groups)
}

/// The groups of the user's file and of each `.mcp.json`, weakest first.
fn file_groups(sources: &Sources, ignored: &mut Vec<Ignored>) -> Result<Vec<ServerGroup<'static>>, SetupError> {
    let (user_path, mut user) = user_file(sources, ignored);
    let folders: Vec<_> = sources.paths.project_folders().into_iter().rev().collect();
    let local: Vec<_> = folders.iter().map(|folder| user.projects.remove(folder).unwrap_or_default()).collect();
    let mut groups = Vec::new();
    if sources.reads(SettingSource::User) {
        groups.push(ServerGroup::new(user_path.clone(), user.mcp_servers));
    }
    if sources.reads(SettingSource::Project) {
        let in_settings = sources.settings().flat_map(|settings| &settings.disabled_mcpjson_servers);
        let in_user_file = local.iter().flat_map(|local| &local.disabled_mcpjson_servers);
        let disabled: Vec<_> = in_settings.chain(in_user_file).cloned().collect();
        for folder in &folders {
            if let Some(mut group) = project_file(sources, folder, ignored)? {
                remove_servers(&mut group, &disabled, "disabledMcpjsonServers names it", ignored);
                groups.push(group);
            }
        }
    }
    let disabled: Vec<_> = local.iter().flat_map(|local| local.disabled_mcp_servers.clone()).collect();
    if sources.reads(SettingSource::Local) {
        groups.extend(folders.into_iter().zip(local).map(|(folder, local)| ServerGroup {
            folder: Some(folder),
            ..ServerGroup::new(user_path.clone(), local.mcp_servers)
        }));
    }
    for group in &mut groups {
        remove_servers(group, &disabled, "disabledMcpServers names it", ignored);
    }
    Ok(groups)
}

/// The path and content of `~/.claude.json`. Another program rewrites it as it runs, so a bad one is only a notice.
fn user_file(sources: &Sources, ignored: &mut Vec<Ignored>) -> (String, McpFile) {
    let is_moved = sources.environment.path("CLAUDE_CONFIG_DIR").is_some();
    let folder = if is_moved { &sources.paths.user_folder } else { &sources.paths.home };
    let is_read = sources.reads(SettingSource::User) || sources.reads(SettingSource::Local);
    let Some(path) = folder.as_ref().filter(|_| is_read).map(|folder| folder.join(".claude.json")) else {
        return Default::default();
    };
    let file = TextFile::open_if_exists(&path, Some(MAX_USER_FILE_BYTES));
    let parsed = file.and_then(|file| file.map(|file| file.parse()).transpose()).unwrap_or_else(|error| {
        ignored.push(Ignored::with_notice(path.display(), "its MCP servers", &error.problem));
        None
    });
    (path.display().to_string(), parsed.unwrap_or_default())
}

fn project_file(
    sources: &Sources,
    folder: &Path,
    ignored: &mut Vec<Ignored>,
) -> Result<Option<ServerGroup<'static>>, SetupError> {
    let path = folder.join(".mcp.json");
    if !sources.trusted {
        ignored.extend(path.exists().then(|| Ignored::with_notice(path.display(), "its MCP servers", UNTRUSTED)));
        return Ok(None);
    }
    let Some(file) = TextFile::open_if_exists(&path, None)? else { return Ok(None) };
    let entries = file.parse::<McpFile>()?.mcp_servers;
    // Other programs keep their servers under `servers`, or at the top level.
    let fields = file.parse::<ExtraFields>()?;
    if !fields.contains_key("mcpServers") && fields.values().any(|value| value.is_object()) {
        ignored.push(Ignored::with_notice(&file.name, "its MCP servers", "they must be under the key `mcpServers`"));
    }
    Ok(Some(ServerGroup { folder: Some(folder.to_owned()), ..ServerGroup::new(file.name, entries) }))
}

fn remove_servers(group: &mut ServerGroup<'_>, names: &[String], why: &str, ignored: &mut Vec<Ignored>) {
    for name in names.iter().filter(|name| group.entries.shift_remove(*name).is_some()) {
        ignored.push(Ignored::silently(&group.source, format!("the MCP server {name}"), why));
    }
}
