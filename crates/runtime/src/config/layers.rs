//! Finds the settings files, and takes from an untrusted checkout's only what cannot do harm.

use std::{
    fs,
    path::{Path, PathBuf},
};

use agent_core::{hook::HookPoint, message::ExtraFields};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Config, Ignored,
    restrictions::{UNENFORCED_KEYS, is_harmless},
    settings_file::{Mode, SettingsFile},
    source::Source,
};
use crate::{SettingSource, SetupError, error::About};

pub(crate) const MANAGED_FOLDER: &str = "/etc/claude-code";
pub(crate) const UNTRUSTED: &str = "the checkout is not trusted; pass --trust-project to apply it";

/// One file of settings.
pub(crate) struct Layer {
    pub name: String,
    /// What a rule's `/x` is relative to.
    pub anchor: PathBuf,
    /// Where its other relative paths and its commands start: the folder that holds its `.claude` for a checkout's
    /// file, and otherwise the working folder.
    pub folder: PathBuf,
    pub managed: bool,
    pub trusted: bool,
    pub settings: SettingsFile,
    /// The keys that apply, as they were written.
    pub written: ExtraFields,
}

impl Config {
    /// Strongest first.
    pub(super) fn load_layers(&mut self, original: Option<&Path>) -> Result<(), SetupError> {
        let root = self.root.clone();
        for file in managed_files(Path::new(MANAGED_FOLDER)) {
            if let Some(source) = Source::discovered(&file, None)? {
                self.add_layer(&source, &root, &root, Standing::Managed)?;
            }
        }
        let by_flag = [
            ("--managed-settings", self.options.managed_settings.clone(), Standing::Managed),
            ("--settings", self.options.settings.clone(), Standing::Trusted),
        ];
        for (flag, value, standing) in by_flag {
            if let Some(value) = value {
                let source = Source::of_flag(flag, &value, &root)?;
                self.add_layer(&source, source.folder.as_ref().unwrap_or(&root), &root, standing)?;
            }
        }
        let standing = if self.trusted { Standing::Trusted } else { Standing::Untrusted };
        let original = original.map(|top| top.canonicalize().about(top.display())).transpose()?;
        let of_original = original.map(|top| (SettingSource::Local, top, "settings.local.json"));
        let in_checkout = [(SettingSource::Local, "settings.local.json"), (SettingSource::Project, "settings.json")];
        let in_checkout = in_checkout.map(|(source, name)| (source, self.checkout.clone(), name));
        let files: Vec<_> =
            of_original.into_iter().chain(in_checkout).filter(|(source, ..)| self.reads(*source)).collect();
        for folder in self.project_folders() {
            let below = folder.strip_prefix(&self.checkout).unwrap_or(&folder).join(".claude");
            for (_, top, name) in &files {
                // In the home folder, the project's file is the user's own.
                if self.user_folder != Some(top.join(&below))
                    && let Some(source) = self.checkout_file(top, &top.join(&below).join(name))?
                {
                    self.add_layer(&source, &folder, &folder, standing)?;
                }
            }
        }
        if let Some(folder) = self.user_folder.clone().filter(|_| self.reads(SettingSource::User))
            && let Some(source) = Source::discovered(&folder.join("settings.json"), None)?
        {
            self.add_layer(&source, &folder, &root, Standing::Trusted)?;
        }
        Ok(())
    }

    fn checkout_file(&mut self, top: &Path, path: &Path) -> Result<Option<Source>, SetupError> {
        if !self.trusted && path.canonicalize().is_ok_and(|target| !target.starts_with(top)) {
            self.ignored.push(Ignored::loudly(path.display(), "the whole file, a link out of the checkout", UNTRUSTED));
            return Ok(None);
        }
        Source::discovered(path, None)
    }

    fn drop_unknown(&mut self, source: &Source, settings: &SettingsFile, written: &mut ExtraFields) {
        const UNKNOWN: &str = "not a setting of this program";
        for key in settings.unknown.keys() {
            written.shift_remove(key);
            let worth_a_notice = UNENFORCED_KEYS.contains(&key.as_str());
            let ignored = Ignored { worth_a_notice, ..Ignored::quietly(&source.name, key, UNKNOWN) };
            self.ignored.extend((key != "$schema").then_some(ignored));
        }
        let events = settings.hooks.iter().filter_map(Value::as_object).flat_map(ExtraFields::keys);
        let events = events.filter(|event| HookPoint::deserialize(Value::from(event.as_str())).is_err());
        let sandbox = &settings.sandbox;
        let inner: [(_, Vec<_>, _); 4] = [
            ("hooks", events.collect(), false),
            // Each of these may have been meant to forbid something.
            ("permissions", settings.permissions.unknown.keys().collect(), true),
            ("sandbox", sandbox.unknown.keys().collect(), sandbox.enabled == Some(true)),
            ("sandbox.filesystem", sandbox.filesystem.unknown.keys().collect(), sandbox.enabled == Some(true)),
        ];
        for (section, keys, worth_a_notice) in inner {
            for key in keys {
                let fields =
                    section.split('.').try_fold(&mut *written, |fields, name| fields.get_mut(name)?.as_object_mut());
                fields.and_then(|fields| fields.shift_remove(key));
                let ignored = Ignored::quietly(&source.name, format!("{section}.{key}"), UNKNOWN);
                self.ignored.push(Ignored { worth_a_notice, ..ignored });
            }
        }
    }

    fn add_layer(
        &mut self,
        source: &Source,
        anchor: &Path,
        folder: &Path,
        standing: Standing,
    ) -> Result<(), SetupError> {
        let mut written: ExtraFields = source.parse()?;
        // Read from the text, since only then does an error name the line.
        let mut settings: SettingsFile = source.parse()?;
        self.drop_unknown(source, &settings, &mut written);
        if standing == Standing::Untrusted {
            let dropped = keep_harmless(&mut written, "");
            if !dropped.is_empty() {
                self.ignored.push(Ignored::loudly(&source.name, dropped.join(", "), UNTRUSTED));
            }
            // Unknown keys of the sandbox can only make `--sandbox-network` an error.
            let unknown = settings.sandbox.unknown;
            settings = SettingsFile::deserialize(&Value::Object(written.clone())).about(&source.name)?;
            settings.sandbox.unknown = unknown;
        }
        if matches!(settings.permissions.default_mode, Some(Mode::Auto)) {
            let why = "the mode `auto` is not supported, so `default` applies";
            self.ignored.push(Ignored::loudly(&source.name, "permissions.defaultMode", why));
        }
        self.layers.push(Layer {
            name: source.name.clone(),
            anchor: anchor.to_owned(),
            folder: folder.to_owned(),
            managed: standing == Standing::Managed,
            trusted: standing != Standing::Untrusted,
            settings,
            written,
        });
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Managed,
    Trusted,
    Untrusted,
}

/// The managed files in this folder, strongest first: `managed-settings.d/*.json` from last to first, then the main one.
fn managed_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort_by(|one, other| other.cmp(one));
    files.push(folder.join("managed-settings.json"));
    files
}

/// Removes what an untrusted checkout may not set, and returns the names of those keys.
fn keep_harmless(settings: &mut ExtraFields, prefix: &str) -> Vec<String> {
    let mut dropped = Vec::new();
    settings.retain(|key, value| {
        let path = format!("{prefix}{key}");
        if let ("permissions" | "sandbox" | "sandbox.filesystem", Value::Object(section)) = (path.as_str(), &mut *value)
        {
            dropped.extend(keep_harmless(section, &format!("{path}.")));
            return true;
        }
        let harmless = is_harmless(&path, value);
        dropped.extend((!harmless).then_some(path));
        harmless
    });
    dropped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_managed_fragments_are_stronger() {
        let folder = tempfile::tempdir().unwrap();
        let fragments = folder.path().join("managed-settings.d");
        fs::create_dir(&fragments).unwrap();
        for name in ["10-a.json", "20-b.json", ".hidden.json", "notes.txt"] {
            fs::write(fragments.join(name), "{}").unwrap();
        }
        let main = folder.path().join("managed-settings.json");
        assert_eq!(managed_files(folder.path()), [fragments.join("20-b.json"), fragments.join("10-a.json"), main]);
    }
}
