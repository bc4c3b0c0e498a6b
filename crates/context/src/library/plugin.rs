//! A plugin's manifest, hooks and MCP servers. Everything here blocks.

use std::path::{Path, PathBuf};

use agent_core::{json, message::ExtraFields};
use serde_json::Value;

use super::{InstalledPlugin, scan::Folders};
use crate::files::{ReadError, read_text};

/// What a plugin may rely on and does not get: each manifest key, and the usual file for the same thing.
const UNSUPPORTED: [(&str, Option<&str>); 6] = [
    ("channels", None),
    ("dependencies", None),
    ("lspServers", Some(".lsp.json")),
    ("settings", Some("settings.json")),
    ("userConfig", None),
    ("workflows", Some("workflows")),
];

/// A plugin that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plugin {
    /// The plugin's name, which prefixes the names of its definitions.
    pub name: String,
    /// The plugin's folder.
    pub path: PathBuf,
    /// Where the plugin keeps files between runs, if there is a user folder. The caller creates it.
    pub data_folder: Option<PathBuf>,
    /// The plugin's hooks. Each value has the form of `hooks` in a settings file.
    pub hooks: Vec<Value>,
    /// The plugin's MCP servers, in the form of `mcpServers` in `.mcp.json`.
    pub mcp_servers: ExtraFields,
    pub(super) folders: Folders,
}

impl Plugin {
    /// The variables that the plugin's hooks, servers, skills and agents may name, with their values.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let data = self.data_folder.as_deref().map(|folder| ("CLAUDE_PLUGIN_DATA", folder));
        std::iter::once(("CLAUDE_PLUGIN_ROOT", self.path.as_path())).chain(data)
    }

    /// Reads a plugin's folder. The error says why the plugin cannot be used.
    pub(super) fn read(
        folder: &Path,
        installed: Option<&InstalledPlugin>,
        user_folder: Option<&Path>,
        notices: &mut Vec<String>,
    ) -> Result<Self, String> {
        let path = folder.canonicalize().map_err(|cause| cause.to_string())?;
        if !path.is_dir() {
            return Err("it is not a folder".to_owned());
        }
        let own = json_file(&path, ".claude-plugin/plugin.json")?.unwrap_or_default();
        let manifest = Manifest { folder: &path, own, entry: installed.map_or(&Value::Null, |plugin| &plugin.entry) };
        let folder_name = path.file_name().unwrap_or_default().to_string_lossy();
        let listed_name = installed.and_then(|plugin| Some(plugin.id.rsplit_once('@')?.0));
        let name = manifest.own["name"].as_str().or(listed_name).unwrap_or(&folder_name);
        let name = name.replace(char::is_whitespace, "-");

        let id = installed.map_or_else(|| format!("{name}@inline"), |plugin| plugin.id.clone());
        let id = id.replace(|character: char| !character.is_ascii_alphanumeric() && character != '_', "-");
        let hooks = manifest.objects("hooks", "hooks/hooks.json")?.into_iter().map(Value::Object).collect();
        let mcp_servers = manifest.objects("mcpServers", ".mcp.json")?.into_iter().flatten().collect();
        let mut problems = Vec::from_iter(manifest.unsupported());
        let folders = manifest.folders(&mut problems);
        notices.extend(problems.into_iter().map(|problem| format!("In the plugin {name}, {problem}.")));
        let data_folder = user_folder.map(|folder| folder.join("plugins/data").join(id));
        Ok(Self { name, path, data_folder, hooks, mcp_servers, folders })
    }
}

/// A plugin's own manifest, and its marketplace's entry, which takes the same keys.
struct Manifest<'a> {
    folder: &'a Path,
    own: Value,
    entry: &'a Value,
}

impl Manifest<'_> {
    fn values(&self, key: &str) -> impl Iterator<Item = &Value> {
        as_list(&self.own[key]).iter().chain(as_list(&self.entry[key]))
    }

    fn unsupported(&self) -> Option<String> {
        let found = UNSUPPORTED.into_iter().filter_map(|(key, file)| {
            self.values(key).next().map(|_| key).or(file.filter(|file| self.folder.join(file).exists()))
        });
        let found: Vec<_> = found.collect();
        (!found.is_empty()).then(|| format!("what is not supported has no effect: {}", found.join(", ")))
    }

    /// The paths of a key replace its usual folder, except that those of `skills` add to it.
    fn folders(&self, problems: &mut Vec<String>) -> Folders {
        let mut named = |key: &str| {
            let paths = self.values(key).filter_map(|value| {
                let path = value.as_str().map(|path| self.folder.join(path)).filter(|path| path.exists());
                if path.is_none() {
                    problems.push(format!("`{key}` names {:.200}, which is no file or folder", value.to_string()));
                }
                Some(path?.components().collect::<PathBuf>())
            });
            Some(paths.collect::<Vec<_>>()).filter(|paths| !paths.is_empty())
        };
        let usual = Folders::usual(self.folder);
        // Several plugins may share their marketplace's top folder, and then each lists the skills that are its own.
        let shares_folder = matches!(self.entry["source"].as_str(), Some("." | "./"));
        let skills = match named("skills") {
            Some(named) if shares_folder => named,
            Some(named) => [named, usual.skills].concat(),
            None if !self.folder.join("skills").exists() && self.folder.join("SKILL.md").exists() => {
                vec![self.folder.to_owned()]
            }
            None => usual.skills,
        };
        Folders {
            skills,
            commands: named("commands").unwrap_or(usual.commands),
            agents: named("agents").unwrap_or(usual.agents),
            output_styles: named("outputStyles").unwrap_or(usual.output_styles),
        }
    }

    /// The objects for this key: the usual file's, then those that the manifest holds or names.
    fn objects(&self, key: &str, usual_file: &str) -> Result<Vec<ExtraFields>, String> {
        let mut values = Vec::from_iter(json_file(self.folder, usual_file)?);
        for entry in self.values(key) {
            let value = match entry {
                Value::String(file) => json_file(self.folder, file)?.ok_or(format!("{file} does not exist"))?,
                inline => inline.clone(),
            };
            // Many manifests name the usual file as well.
            if !values.contains(&value) {
                values.push(value);
            }
        }
        // The object may be nested under its key or stand alone.
        let object = |value: &Value| value.get(key).unwrap_or(value).as_object().cloned();
        values.iter().map(|value| object(value).ok_or(format!("its `{key}` is not an object"))).collect()
    }
}

/// The items of a list, or a lone value as one item.
pub(super) fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn json_file(folder: &Path, name: &str) -> Result<Option<Value>, String> {
    match read_text(&folder.join(name)) {
        Err(ReadError::Missing) => Ok(None),
        Err(cause) => Err(format!("{name}: {cause}")),
        Ok(text) => json::parse(&text).map(Some).map_err(|cause| format!("{name}: {cause}")),
    }
}
