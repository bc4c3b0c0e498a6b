//! Finds the plugins that are already on disk. Nothing is fetched, and everything here blocks.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use agent_core::json;
use serde_json::Value;

use super::plugin::as_list;
use crate::files::{ReadError, decode, read_start};

const MAX_CATALOG_BYTES: usize = 8 << 20;
const CATALOG: &str = ".claude-plugin/marketplace.json";

/// The marketplaces that settings declare, and those that Claude Code has copied to the user's folder.
#[derive(Debug, Default)]
pub struct Marketplaces {
    /// `plugins` in the user's folder.
    store: Option<PathBuf>,
    /// Each declared marketplace's `source`, and its path if it is local.
    declared: HashMap<String, (Value, Option<PathBuf>)>,
    files: HashMap<PathBuf, Value>,
}

/// A marketplace's plugin that is on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InstalledPlugin {
    /// The plugin's id, `name@marketplace`.
    pub id: String,
    /// The plugin's folder.
    pub folder: PathBuf,
    /// Where its marketplace comes from, as `source` in settings says it; null if that is not known.
    pub marketplace_source: Value,
    /// The marketplace's entry for the plugin, which adds to its manifest.
    pub(super) entry: Value,
}

impl Marketplaces {
    /// The marketplaces and plugins in this user's folder, usually `~/.claude`.
    pub fn new(user_folder: Option<&Path>) -> Self {
        Self { store: user_folder.map(|folder| folder.join("plugins")), ..Self::default() }
    }

    /// Adds an entry of `extraKnownMarketplaces`, unless an earlier one has the name. `path` is its folder or its
    /// `marketplace.json`, if its source is local.
    pub fn declare(&mut self, name: &str, source: Value, path: Option<PathBuf>) {
        self.declared.entry(name.to_owned()).or_insert((source, path));
    }

    /// Finds the plugin `name@marketplace` for a run in `root`. The error says why it is not there.
    pub fn find(&mut self, id: &str, root: &Path) -> Result<InstalledPlugin, String> {
        let (name, marketplace) = id.rsplit_once('@').ok_or("its id is not of the form name@marketplace")?;
        let known = self.stored("known_marketplaces.json")?[marketplace].clone();
        let (source, path) = self.declared.get(marketplace).cloned().unwrap_or((known["source"].clone(), None));
        let copied = self.store.iter().map(|store| store.join("marketplaces").join(marketplace));
        let mut places = path.into_iter().chain(known["installLocation"].as_str().map(PathBuf::from)).chain(copied);
        let (mut entry, mut listed) = (Value::Null, None);
        if let Some(place) = places.find(|place| place.exists()) {
            let file = if place.is_dir() { place.join(CATALOG) } else { place };
            let top = file.ancestors().nth(if file.ends_with(CATALOG) { 2 } else { 1 }).unwrap_or(&file);
            let catalog = self.read(&file)?;
            entry =
                as_list(&catalog["plugins"]).iter().find(|entry| entry["name"] == name).cloned().unwrap_or_default();
            listed = entry["source"].as_str().map(|path| {
                let below = catalog["metadata"]["pluginRoot"].as_str().filter(|_| !path.starts_with('.'));
                top.join(below.unwrap_or_default()).join(path)
            });
        }
        let mut installs = Vec::from_iter(as_list(&self.stored("installed_plugins.json")?["plugins"][id]));
        // This project's own copy comes first, then the user's, then another project's.
        installs
            .sort_by_key(|install| install["projectPath"].as_str().map_or(1, |at| 2 * u8::from(!root.starts_with(at))));
        let installed = installs.into_iter().filter_map(|install| install["installPath"].as_str().map(PathBuf::from));
        let folder = installed.chain(listed).filter(|folder| folder.is_dir()).find_map(|at| at.canonicalize().ok());
        let folder = folder.ok_or("it is not on disk, and nothing is fetched; install it, or give --plugin-dir")?;
        Ok(InstalledPlugin { id: id.to_owned(), folder, marketplace_source: source, entry })
    }

    fn stored(&mut self, name: &str) -> Result<&Value, String> {
        match &self.store {
            Some(store) => self.read(&store.join(name)),
            None => Ok(&Value::Null),
        }
    }

    /// A JSON file, which is read once. It is null if it does not exist.
    fn read(&mut self, file: &Path) -> Result<&Value, String> {
        if !self.files.contains_key(file) {
            let parsed = match read_start(file, MAX_CATALOG_BYTES + 1) {
                Ok(bytes) if bytes.len() > MAX_CATALOG_BYTES => {
                    Err(format!("it is larger than {} MiB", MAX_CATALOG_BYTES >> 20))
                }
                Ok(bytes) => json::parse(&decode(&bytes)).map_err(|cause| cause.to_string()),
                Err(ReadError::Missing) => Ok(Value::Null),
                Err(cause) => Err(cause.to_string()),
            };
            self.files.insert(file.to_owned(), parsed.map_err(|cause| format!("{}: {cause}", file.display()))?);
        }
        Ok(&self.files[file])
    }
}
