//! A plugin's manifest, hooks and MCP servers. Everything here blocks.

use std::path::{Path, PathBuf};

use agent_core::message::ExtraFields;
use serde_json::Value;

use crate::files::{ReadError, read_text};

/// A plugin that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plugin {
    /// The plugin's name, which prefixes the names of its definitions.
    pub name: String,
    /// The plugin's folder.
    pub path: PathBuf,
    /// The plugin's hooks. Each value has the form of `hooks` in a settings file.
    pub hooks: Vec<Value>,
    /// The plugin's MCP servers, in the form of `mcpServers` in `.mcp.json`.
    pub mcp_servers: ExtraFields,
}

impl Plugin {
    /// Reads a plugin's folder. The error says why the plugin cannot be used.
    pub(super) fn read(folder: &Path, notices: &mut Vec<String>) -> Result<Self, String> {
        let path = folder.canonicalize().map_err(|cause| cause.to_string())?;
        if !path.is_dir() {
            return Err("it is not a folder".to_owned());
        }
        let manifest = json_file(&path, ".claude-plugin/plugin.json")?.unwrap_or_default();
        let folder_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = manifest["name"].as_str().unwrap_or(&folder_name).replace(char::is_whitespace, "-");
        for key in ["commands", "skills", "agents", "outputStyles"].into_iter().filter(|key| !manifest[key].is_null()) {
            notices
                .push(format!("Ignored `{key}` in the manifest of the plugin {name}: only the usual folder is read."));
        }
        let hooks = declared(&path, &manifest, "hooks", "hooks/hooks.json")?;
        let mcp_servers = declared(&path, &manifest, "mcpServers", ".mcp.json")?.into_iter().flatten().collect();
        Ok(Self { name, path, hooks: hooks.into_iter().map(Value::Object).collect(), mcp_servers })
    }
}

/// The objects for this key: the usual file's, then those that the manifest holds or names.
fn declared(folder: &Path, manifest: &Value, key: &str, usual_file: &str) -> Result<Vec<ExtraFields>, String> {
    let mut values = Vec::from_iter(json_file(folder, usual_file)?);
    for entry in manifest[key].as_array().map_or(std::slice::from_ref(&manifest[key]), Vec::as_slice) {
        match entry {
            Value::Null => {}
            Value::String(file) => values.push(json_file(folder, file)?.ok_or(format!("{file} does not exist"))?),
            inline => values.push(inline.clone()),
        }
    }
    // The object may be nested under its key or stand alone.
    let object = |value: &Value| value.get(key).unwrap_or(value).as_object().cloned();
    values.iter().map(|value| object(value).ok_or(format!("its `{key}` is not an object"))).collect()
}

fn json_file(folder: &Path, name: &str) -> Result<Option<Value>, String> {
    match read_text(&folder.join(name)) {
        Err(ReadError::Missing) => Ok(None),
        Err(cause) => Err(format!("{name}: {cause}")),
        Ok(text) => serde_json::from_str(&text).map(Some).map_err(|cause| format!("{name}: {cause}")),
    }
}
