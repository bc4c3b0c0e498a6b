//! The plugins that `enabledPlugins` names, and the programs of all plugins.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    path::PathBuf,
};

use agent_context::{InstalledPlugin, Marketplaces};
use agent_core::message::ExtraFields;
use serde_json::Value;

use super::{Ignored, Layer, Sources};

impl Sources {
    pub(super) fn find_plugins(&mut self) {
        let (mut marketplaces, mut decided) = (self.marketplaces(), HashSet::new());
        for layer in &self.layers {
            let mut missing = BTreeMap::<_, Vec<_>>::new();
            // The strongest layer that names a plugin decides.
            for (id, _) in switches(layer).into_iter().filter(|(id, is_on)| decided.insert(*id) && *is_on) {
                match marketplaces.find(id, &self.paths.root).and_then(|plugin| self.allowed(plugin)) {
                    Ok(plugin) => self.installed_plugins.push(plugin),
                    Err(why) => missing.entry(why).or_default().push(id),
                }
            }
            let notice = |(why, ids): (String, Vec<_>)| {
                Ignored::with_notice(&layer.name, format!("{} of enabledPlugins", ids.join(", ")), &why)
            };
            self.ignored.extend(missing.into_iter().map(notice));
        }
        self.paths.installed_plugin_folders =
            self.installed_plugins.iter().map(|plugin| plugin.folder.clone()).collect();
        self.add_programs_to_path();
    }

    fn marketplaces(&self) -> Marketplaces {
        let mut marketplaces = Marketplaces::new(self.paths.user_folder.as_deref());
        for layer in &self.layers {
            for (name, entry) in layer.settings.extra_known_marketplaces.as_object().into_iter().flatten() {
                let source = &entry["source"];
                let path =
                    source["path"].as_str().filter(|_| source["source"] == "directory" || source["source"] == "file");
                // A relative path in the user's file must not lead into a checkout that is not trusted.
                let path =
                    path.map(
                        |path| if path.starts_with('~') { self.paths.absolute(path) } else { layer.anchor.join(path) },
                    );
                marketplaces.declare(name, source.clone(), path);
            }
        }
        marketplaces
    }

    /// Applies the lists of marketplaces. Their patterns are not evaluated, so one allows nothing and blocks everything.
    fn allowed(&self, plugin: InstalledPlugin) -> Result<InstalledPlugin, String> {
        let source = &plugin.marketplace_source;
        let covers = |entry: &ExtraFields| entry.iter().all(|(key, value)| source[key] == *value);
        let is_pattern = |entry: &ExtraFields| {
            entry
                .iter()
                .any(|(key, value)| key.ends_with("Pattern") || value.as_str().is_some_and(|it| it.contains('*')))
        };
        let mut blocked = self.settings().flat_map(|settings| settings.blocked_marketplaces.iter().flatten());
        if blocked.any(|entry| covers(entry) || is_pattern(entry) || source.is_null()) {
            return Err("blockedMarketplaces may cover its marketplace".to_owned());
        }
        let mut lists = self.settings().filter_map(|settings| settings.strict_known_marketplaces.as_ref());
        if !lists.all(|list| list.iter().any(covers)) {
            return Err("strictKnownMarketplaces does not name its marketplace".to_owned());
        }
        Ok(plugin)
    }

    /// Each plugin's `bin` goes last, so that it cannot replace a program that the rules know by name.
    fn add_programs_to_path(&mut self) {
        let plugins = self.paths.plugin_folders.iter().chain(&self.paths.installed_plugin_folders);
        let folders: Vec<_> = plugins.map(|folder| folder.join("bin")).filter(|folder| folder.is_dir()).collect();
        if folders.is_empty() {
            return;
        }
        let path = self.environment.path("PATH").unwrap_or_else(|| PathBuf::from("/usr/local/bin:/usr/bin:/bin"));
        match env::join_paths(env::split_paths(&path).chain(folders)) {
            Ok(path) => self.environment.set("PATH", path),
            Err(error) => self.ignored.push(Ignored::with_notice("the plugins", "their `bin`", &error.to_string())),
        }
    }
}

/// The plugins that a layer turns on or off. Some files have a list of ids, or of versions in place of `true`.
fn switches(layer: &Layer) -> Vec<(&str, bool)> {
    match &layer.settings.enabled_plugins {
        Value::Object(switches) => switches.iter().map(|(id, on)| (id.as_str(), on == true || on.is_array())).collect(),
        Value::Array(ids) => ids.iter().filter_map(|id| Some((id.as_str()?, true))).collect(),
        _ => Vec::new(),
    }
}
