//! Finds the settings files, and takes from an untrusted checkout's only what cannot do harm.

use std::path::{Path, PathBuf};

use agent_core::{Extra, HookPoint};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Config, Ignored,
    settings_file::{Mode, SettingsFile},
    source::Source,
};
use crate::{SettingSource, SetupError, error::About, models::provider_prefix};

pub(crate) const MANAGED_FOLDER: &str = "/etc/claude-code";
pub(crate) const UNTRUSTED: &str = "the checkout is not trusted; pass --trust-project to apply it";
const HARMLESS_KEYS: [&str; 5] = ["model", "effortLevel", "outputStyle", "permissions.deny", "permissions.ask"];

/// One file of settings.
pub(crate) struct Layer {
    pub name: String,
    /// What a rule's `/x` is relative to.
    pub anchor: PathBuf,
    pub managed: bool,
    pub settings: SettingsFile,
    /// The keys that apply, as they were written.
    pub written: Extra,
}

impl Config {
    /// Strongest first.
    pub(super) fn load_layers(&mut self) -> Result<(), SetupError> {
        let root = self.root.clone();
        if let Some(source) = Source::discovered(&Path::new(MANAGED_FOLDER).join("managed-settings.json"), None)? {
            self.add_layer(&source, &root, Standing::Managed)?;
        }
        let by_flag = [
            ("--managed-settings", self.options.managed_settings.clone(), Standing::Managed),
            ("--settings", self.options.settings.clone(), Standing::Trusted),
        ];
        for (flag, value, standing) in by_flag {
            if let Some(value) = value {
                let source = Source::of_flag(flag, &value, &root)?;
                self.add_layer(&source, source.folder.as_ref().unwrap_or(&root), standing)?;
            }
        }
        let standing = if self.trusted { Standing::Trusted } else { Standing::Untrusted };
        let in_checkout = [(SettingSource::Local, "settings.local.json"), (SettingSource::Project, "settings.json")];
        // Run in the home folder, the project's file is the user's own.
        let project_folder = Some(root.join(".claude")).filter(|folder| Some(folder) != self.user_folder.as_ref());
        for (source, name) in in_checkout {
            if let Some(folder) = project_folder.as_ref().filter(|_| self.reads(source))
                && let Some(source) = self.checkout_file(&folder.join(name))?
            {
                self.add_layer(&source, &root, standing)?;
            }
        }
        if let Some(folder) = self.user_folder.clone().filter(|_| self.reads(SettingSource::User))
            && let Some(source) = Source::discovered(&folder.join("settings.json"), None)?
        {
            self.add_layer(&source, &folder, Standing::Trusted)?;
        }
        Ok(())
    }

    fn checkout_file(&mut self, path: &Path) -> Result<Option<Source>, SetupError> {
        if !self.trusted && path.canonicalize().is_ok_and(|target| !target.starts_with(&self.root)) {
            self.ignored.push(Ignored::loudly(path.display(), "the whole file, a link out of the checkout", UNTRUSTED));
            return Ok(None);
        }
        Source::discovered(path, None)
    }

    fn drop_unknown(&mut self, source: &Source, settings: &SettingsFile, written: &mut Extra) {
        const UNKNOWN: &str = "not a setting of this program";
        for key in settings.unknown.keys() {
            written.shift_remove(key);
            self.ignored.extend((key != "$schema").then(|| Ignored::quietly(&source.name, key, UNKNOWN)));
        }
        let events = settings.hooks.iter().filter_map(Value::as_object).flat_map(Extra::keys);
        let events = events.filter(|event| HookPoint::deserialize(Value::from(event.as_str())).is_err());
        let inner: [(_, Vec<_>, _); 3] = [
            ("hooks", events.collect(), false),
            // Each of these may have been meant to forbid something.
            ("permissions", settings.permissions.unknown.keys().collect(), true),
            ("sandbox", settings.sandbox.unknown.keys().collect(), settings.sandbox.enabled == Some(true)),
        ];
        for (section, keys, worth_a_notice) in inner {
            for key in keys {
                written.get_mut(section).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(key));
                let ignored = Ignored::quietly(&source.name, format!("{section}.{key}"), UNKNOWN);
                self.ignored.push(Ignored { worth_a_notice, ..ignored });
            }
        }
    }

    fn add_layer(&mut self, source: &Source, anchor: &Path, standing: Standing) -> Result<(), SetupError> {
        let mut written: Extra = source.parse()?;
        // Read from the text, since only then does an error name the line.
        let mut settings: SettingsFile = source.parse()?;
        self.drop_unknown(source, &settings, &mut written);
        if standing == Standing::Untrusted {
            let dropped = keep_harmless(&mut written, "");
            if !dropped.is_empty() {
                self.ignored.push(Ignored::loudly(&source.name, dropped.join(", "), UNTRUSTED));
            }
            settings = SettingsFile::deserialize(&Value::Object(written.clone())).about(&source.name)?;
        }
        if matches!(settings.permissions.default_mode, Some(Mode::Auto)) {
            let why = "the mode `auto` is not supported, so `default` applies";
            self.ignored.push(Ignored::loudly(&source.name, "permissions.defaultMode", why));
        }
        let (name, anchor) = (source.name.clone(), anchor.to_owned());
        self.layers.push(Layer { name, anchor, managed: standing == Standing::Managed, settings, written });
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Managed,
    Trusted,
    Untrusted,
}

/// Removes every other key, and returns their names.
fn keep_harmless(settings: &mut Extra, prefix: &str) -> Vec<String> {
    let mut dropped = Vec::new();
    settings.retain(|key, value| {
        let path = format!("{prefix}{key}");
        if let ("permissions", Value::Object(permissions)) = (path.as_str(), &mut *value) {
            dropped.extend(keep_harmless(permissions, "permissions."));
            return true;
        }
        // The provider decides who gets the code, and which credential is used.
        let names_provider = path == "model" && value.as_str().and_then(provider_prefix).is_some();
        let harmless = HARMLESS_KEYS.contains(&path.as_str()) && !names_provider;
        dropped.extend((!harmless).then_some(path));
        harmless
    });
    dropped
}
