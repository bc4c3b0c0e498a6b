//! Finds the settings files. Of an untrusted checkout's files, only the harmless keys are kept.

use std::{
    fs,
    path::{Path, PathBuf},
};

use agent_core::{hook::HookPoint, json, message::ExtraFields};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Ignored, Sources, TextFile,
    settings_file::{Mode, SettingsFile},
    untrusted::{drop_malformed, keep_harmless},
};
use crate::{SettingSource, SetupError, error::ResultExt};

pub(crate) const MANAGED_FOLDER: &str = "/etc/claude-code";
pub(crate) const UNTRUSTED: &str = "the checkout is not trusted; pass --trust-project to apply it";
/// Keys that their author relies on and that have no effect, because they are unsupported or in the wrong section.
const UNENFORCED_KEYS: [&str; 20] = [
    "autoMemoryDirectory",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "language",
    "mcpServers",
    "modelOverrides",
    "otelHeadersHelper",
    "allow",
    "allowedTools",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "requiredMinimumVersion",
    "requiredMaximumVersion",
    "processWrapper",
    "deny",
    "ask",
    "disallowedTools",
    "disableBypassPermissionsMode",
    "PreToolUse",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    /// An administrator's file, whose values beat flags too.
    Managed,
    Trusted,
    /// A file of a checkout that is not trusted, which may only restrict.
    Untrusted,
}

/// One settings file.
pub(crate) struct Layer {
    pub name: String,
    /// What a rule's `/x` is relative to.
    pub anchor: PathBuf,
    /// Where the file's other relative paths and its commands start: the folder that holds its `.claude` for a checkout's
    /// file, and otherwise the working folder.
    pub folder: PathBuf,
    pub trust: Trust,
    pub settings: SettingsFile,
    /// The keys that apply, as they were written.
    pub written: ExtraFields,
}

impl Layer {
    fn drop_customizations(&mut self) {
        let settings = &mut self.settings;
        (settings.hooks, settings.enabled_plugins, settings.output_style, settings.agent) = Default::default();
        self.written.retain(|key, _| !["hooks", "enabledPlugins", "outputStyle", "agent"].contains(&key.as_str()));
    }
}

impl Sources {
    /// Adds the layers, strongest first.
    pub(super) fn load_layers(&mut self) -> Result<(), SetupError> {
        let root = self.paths.root.clone();
        for file in managed_files(Path::new(MANAGED_FOLDER)) {
            if let Some(source) = TextFile::open_if_exists(&file, None)? {
                self.add_layer(&source, &root, &root, Trust::Managed)?;
            }
        }
        let by_flag = [
            ("--managed-settings", self.options.managed_settings.clone(), Trust::Managed),
            ("--settings", self.options.settings.clone(), Trust::Trusted),
        ];
        for (flag, value, trust) in by_flag {
            if let Some(value) = value {
                let source = TextFile::from_flag(flag, &value, &root)?;
                self.add_layer(&source, source.folder.as_ref().unwrap_or(&root), &root, trust)?;
            }
        }
        let named = self.layers.len();
        let trust = if self.trusted { Trust::Trusted } else { Trust::Untrusted };
        let of_original = self.original.clone().map(|top| (SettingSource::Local, top, "settings.local.json"));
        let in_checkout = [(SettingSource::Local, "settings.local.json"), (SettingSource::Project, "settings.json")];
        let in_checkout = in_checkout.map(|(source, name)| (source, self.paths.checkout.clone(), name));
        let files: Vec<_> =
            of_original.into_iter().chain(in_checkout).filter(|(source, ..)| self.reads(*source)).collect();
        for folder in self.paths.project_folders() {
            let below = folder.strip_prefix(&self.paths.checkout).unwrap_or(&folder).join(".claude");
            for (_, top, name) in &files {
                // In the home folder, the project's file is the user's own.
                if self.paths.user_folder != Some(top.join(&below))
                    && let Some(source) = self.checkout_file(top, &top.join(&below).join(name))?
                {
                    self.add_layer(&source, &folder, &folder, trust)?;
                }
            }
        }
        if let Some(folder) = self.paths.user_folder.clone().filter(|_| self.reads(SettingSource::User))
            && let Some(source) = TextFile::open_if_exists(&folder.join("settings.json"), None)?
        {
            self.add_layer(&source, &folder, &root, Trust::Trusted)?;
        }
        if self.options.safe_mode {
            self.layers[named..].iter_mut().for_each(Layer::drop_customizations);
        }
        Ok(())
    }

    fn checkout_file(&mut self, top: &Path, path: &Path) -> Result<Option<TextFile>, SetupError> {
        if !self.trusted && path.canonicalize().is_ok_and(|target| !target.starts_with(top)) {
            self.ignored.push(Ignored::with_notice(
                path.display(),
                "the whole file, a link out of the checkout",
                UNTRUSTED,
            ));
            return Ok(None);
        }
        TextFile::open_if_exists(path, None)
    }

    fn drop_unknown(&mut self, source: &TextFile, settings: &SettingsFile, written: &mut ExtraFields) {
        const UNKNOWN: &str = "not a setting of this program";
        for key in settings.unknown.keys() {
            written.shift_remove(key);
            let is_notice = UNENFORCED_KEYS.contains(&key.as_str());
            let ignored = Ignored { is_notice, ..Ignored::silently(&source.name, key, UNKNOWN) };
            self.ignored.extend((key != "$schema").then_some(ignored));
        }
        let events = settings.hooks.iter().filter_map(Value::as_object).flat_map(ExtraFields::keys);
        let events = events.filter(|event| HookPoint::deserialize(Value::from(event.as_str())).is_err());
        let sandbox = &settings.sandbox;
        let inner: [(_, Vec<_>, _); 5] = [
            ("hooks", events.collect(), false),
            // An unknown key in these sections may have been meant to forbid something.
            ("permissions", settings.permissions.unknown.keys().collect(), true),
            ("sandbox", sandbox.unknown.keys().collect(), sandbox.enabled == Some(true)),
            ("sandbox.network", sandbox.network.unknown.keys().collect(), sandbox.enabled == Some(true)),
            ("sandbox.filesystem", sandbox.filesystem.unknown.keys().collect(), sandbox.enabled == Some(true)),
        ];
        for (section, keys, is_notice) in inner {
            for key in keys {
                let fields =
                    section.split('.').try_fold(&mut *written, |fields, name| fields.get_mut(name)?.as_object_mut());
                fields.and_then(|fields| fields.shift_remove(key));
                let ignored = Ignored::silently(&source.name, format!("{section}.{key}"), UNKNOWN);
                self.ignored.push(Ignored { is_notice, ..ignored });
            }
        }
    }

    fn add_layer(&mut self, source: &TextFile, anchor: &Path, folder: &Path, trust: Trust) -> Result<(), SetupError> {
        let mut written: ExtraFields = source.parse()?;
        let mut dropped = if trust == Trust::Untrusted { drop_malformed(&mut written) } else { Vec::new() };
        let mut settings: SettingsFile = if dropped.is_empty() {
            // Parsed from the text again, so that an error names its line.
            source.parse()?
        } else {
            json::deserialize(Value::Object(written.clone())).context(&source.name)?
        };
        self.drop_unknown(source, &settings, &mut written);
        if trust == Trust::Untrusted {
            dropped.extend(keep_harmless(&mut written));
            if !dropped.is_empty() {
                self.ignored.push(Ignored::with_notice(&source.name, dropped.join(", "), UNTRUSTED));
            }
            settings = SettingsFile::deserialize(&Value::Object(written.clone())).context(&source.name)?;
        }
        if matches!(settings.permissions.default_mode, Some(Mode::Auto)) {
            let why = "the mode `auto` is not supported, so `default` applies";
            self.ignored.push(Ignored::with_notice(&source.name, "permissions.defaultMode", why));
        }
        self.layers.push(Layer {
            name: source.name.clone(),
            anchor: anchor.to_owned(),
            folder: folder.to_owned(),
            trust,
            settings,
            written,
        });
        Ok(())
    }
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
