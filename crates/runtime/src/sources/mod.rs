//! The raw inputs of a run: options, variables and settings files.
//!
//! Only the `resolve` functions that `Config::resolve` calls read them. The parts are built from what those return.

mod file;
mod layers;
mod plugins;
mod precedence;
mod restrictions;
mod settings_file;
mod untrusted;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use agent_context::InstalledPlugin;
use agent_core::Secrets;
pub(crate) use file::TextFile;
#[cfg(feature = "mcp")]
pub(crate) use layers::UNTRUSTED;
pub(crate) use layers::{Layer, MANAGED_FOLDER, Trust};
pub(crate) use precedence::Origin;
pub(crate) use settings_file::{EffortLevel, ModelMatch, SettingsFile};

use crate::{Environment, Input, Options, Resume, SettingSource, SetupError, error::ResultExt, paths::Paths, secrets};

pub(crate) struct Sources {
    pub options: Options,
    /// The caller's variables, and over them the settings' `env`.
    pub environment: Environment,
    /// The settings files, strongest first.
    pub layers: Vec<Layer>,
    pub paths: Paths,
    /// The repository that the checkout is a clone of.
    pub original: Option<PathBuf>,
    /// The plugins of `enabledPlugins` that are on disk.
    pub installed_plugins: Vec<InstalledPlugin>,
    /// Whether the checkout's files may run code and grant permissions.
    pub trusted: bool,
    /// The secret values among the variables. Clones share any credential that is added later.
    pub secrets: Secrets,
    pub ignored: Vec<Ignored>,
}

impl Sources {
    /// Reads the settings files, and blocks. `original` is the repository that the checkout is a clone of.
    pub(crate) fn load(
        options: Options,
        environment: Environment,
        root: &Path,
        original: Option<&Path>,
    ) -> Result<Self, SetupError> {
        let mut sources = Self {
            paths: Paths::resolve(root, &options, &environment)?,
            // Decided before any file is read, so that no file can grant it.
            trusted: options.trust_project || environment.is_on("AGENT_TRUST_PROJECT"),
            options,
            environment,
            original: original.map(|top| top.canonicalize().context(top.display())).transpose()?,
            installed_plugins: Vec::new(),
            layers: Vec::new(),
            secrets: Secrets::default(),
            ignored: Vec::new(),
        };
        sources.expand_home_in_options();
        sources.load_layers()?;
        sources.check_policy_is_known()?;
        sources.note_ignored_allow_rules();
        sources.apply_env_settings()?;
        sources.find_plugins();
        sources.secrets = secrets::find_all(&sources.environment);
        Ok(sources)
    }

    /// A shell leaves the `~` of `--settings=~/x` as it is, and so do the SDKs and CI systems.
    fn expand_home_in_options(&mut self) {
        for (_, input) in self.options.inputs() {
            if let Input::FileOrJson(value) = input
                && value.starts_with("~/")
            {
                *value = self.paths.absolute(&*value).display().to_string();
            }
        }
        if let Some(Resume::Session(query)) = &mut self.options.resume
            && query.starts_with("~/")
        {
            *query = self.paths.absolute(&*query).display().to_string();
        }
    }

    fn apply_env_settings(&mut self) -> Result<(), SetupError> {
        for layer in self.layers.iter().rev() {
            for (name, value) in &layer.settings.env {
                let value = value.to_text();
                if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                    return Err(SetupError::new(&layer.name, format!("env: {name:?} cannot be set as a variable")));
                }
                self.environment.set(name, value);
            }
        }
        Ok(())
    }

    /// Whether this source's files are discovered.
    pub(crate) fn reads(&self, source: SettingSource) -> bool {
        !self.options.bare && self.options.setting_sources.as_ref().is_none_or(|sources| sources.contains(&source))
    }

    /// Whether this source's instruction files, skills, agents and MCP servers are discovered.
    pub(crate) fn customizes(&self, source: SettingSource) -> bool {
        self.reads(source) && !self.options.safe_mode
    }

    /// The settings of every layer, strongest first.
    pub(crate) fn settings(&self) -> impl DoubleEndedIterator<Item = &SettingsFile> {
        self.layers.iter().map(|layer| &layer.settings)
    }

    /// The value from the strongest layer that has one. Use [`Self::pick`] if a flag or a variable competes with it.
    pub(crate) fn setting<'a, T>(&'a self, key: impl Fn(&'a SettingsFile) -> Option<T>) -> Option<T> {
        self.settings().find_map(key)
    }

    /// The value from the strongest managed layer that has one.
    pub(crate) fn managed<'a, T>(&'a self, key: impl Fn(&'a SettingsFile) -> Option<T>) -> Option<T> {
        self.layers.iter().filter(|layer| layer.trust == Trust::Managed).find_map(|layer| key(&layer.settings))
    }

    /// Whether a setting turns on a feature that is off by default, and always off under `--bare`.
    pub(crate) fn opted_in(&self, key: impl Fn(&SettingsFile) -> Option<bool>) -> bool {
        !self.options.bare && self.setting(key).unwrap_or(false)
    }

    /// The folders of `--add-dir` and `additionalDirectories`. Settings are shared among machines, so a folder that
    /// they name may be missing.
    pub(crate) fn extra_working_folders(&self) -> impl Iterator<Item = PathBuf> {
        let listed = self.layers.iter().flat_map(|layer| {
            layer.settings.permissions.additional_directories.iter().map(|folder| {
                if Path::new(folder).starts_with("~") { self.paths.absolute(folder) } else { layer.folder.join(folder) }
            })
        });
        self.paths.added_folders.iter().cloned().chain(listed.filter_map(|folder| folder.canonicalize().ok()))
    }

    pub(crate) fn temp_folder(&self) -> PathBuf {
        let named = self.environment.path("TMPDIR").filter(|folder| folder.is_dir());
        let folder = named.unwrap_or_else(|| "/tmp".into());
        folder.canonicalize().unwrap_or(folder)
    }
}

/// Something in a file that has no effect. `agent config` lists it.
#[derive(Clone)]
pub(crate) struct Ignored {
    file: String,
    what: String,
    why: String,
    /// Whether every run also reports it.
    pub is_notice: bool,
}

impl Ignored {
    pub(crate) fn with_notice(file: impl fmt::Display, what: impl Into<String>, why: &str) -> Self {
        Self { file: file.to_string(), what: what.into(), why: why.to_owned(), is_notice: true }
    }

    pub(crate) fn silently(file: impl fmt::Display, what: impl Into<String>, why: &str) -> Self {
        Self { is_notice: false, ..Self::with_notice(file, what, why) }
    }
}

impl fmt::Display for Ignored {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Ignored in {}: {} ({}).", self.file, self.what, self.why)
    }
}
