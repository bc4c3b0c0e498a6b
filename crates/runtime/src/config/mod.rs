//! Turns flags, variables and settings files into plain values, once.

mod conflicts;
mod layers;
mod loop_settings;
mod restrictions;
mod secrets;
mod settings_file;
mod source;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use agent_core::Secrets;
use agent_permissions::McpPrefixes;
pub(crate) use layers::{Layer, MANAGED_FOLDER};
pub use secrets::holds_secret;
#[cfg(feature = "mcp")]
pub(crate) use secrets::is_secret_value;
pub(crate) use settings_file::{Mode, ModelMatch, SettingsFile};
pub(crate) use source::Source;

use crate::{Environment, Options, SettingSource, SetupError, error::About};

/// Everything that configures a run. No file is read again after this is made.
pub(crate) struct Config {
    pub options: Options,
    /// The caller's variables, and over them the settings' `env`.
    pub environment: Environment,
    /// The secret values among them, and any credential that is issued later.
    pub secrets: Secrets,
    /// The MCP servers that have been started, the subagents' too.
    pub mcp_prefixes: McpPrefixes,
    pub root: PathBuf,
    /// The top of the repository that holds `root`, or `root` itself.
    pub checkout: PathBuf,
    pub home: Option<PathBuf>,
    /// `~/.claude`, or what `CLAUDE_CONFIG_DIR` names.
    pub user_folder: Option<PathBuf>,
    pub trusted: bool,
    /// Strongest first.
    pub layers: Vec<Layer>,
    /// `managed-mcp.json`. Where it exists, no other MCP server starts.
    #[cfg(feature = "mcp")]
    pub managed_mcp: Option<Source>,
    pub ignored: Vec<Ignored>,
}

/// Something in a file that has no effect.
pub(crate) struct Ignored {
    file: String,
    what: String,
    why: String,
    /// Whether every run says so, and not only `agent config`.
    pub worth_a_notice: bool,
}

impl Ignored {
    pub(crate) fn loudly(file: impl fmt::Display, what: impl Into<String>, why: &str) -> Self {
        Self { file: file.to_string(), what: what.into(), why: why.to_owned(), worth_a_notice: true }
    }

    pub(crate) fn quietly(file: impl fmt::Display, what: impl Into<String>, why: &str) -> Self {
        Self { worth_a_notice: false, ..Self::loudly(file, what, why) }
    }
}

impl fmt::Display for Ignored {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Ignored in {}: {} ({}).", self.file, self.what, self.why)
    }
}

impl Config {
    /// Reads files, so it runs off the async runtime's threads. `original` is the repository that the checkout is a
    /// clone of.
    pub(crate) fn resolve(
        options: Options,
        environment: Environment,
        root: &Path,
        original: Option<&Path>,
    ) -> Result<Self, SetupError> {
        conflicts::refuse(&options)?;
        let root = root.canonicalize().about(format_args!("the working folder {}", root.display()))?;
        let real = |path: PathBuf| root.join(&path).canonicalize().unwrap_or_else(|_| root.join(path));
        let home = environment.path("HOME").map(real);
        let user_folder =
            environment.path("CLAUDE_CONFIG_DIR").map(real).or_else(|| Some(home.as_ref()?.join(".claude")));
        // Decided before any file is read, so that no file can grant it.
        let trusted = options.trust_project || environment.is_on("AGENT_TRUST_PROJECT");
        let mut config = Self {
            options,
            environment,
            secrets: Secrets::default(),
            mcp_prefixes: McpPrefixes::default(),
            checkout: agent_context::repository_top(&root).unwrap_or(&root).to_owned(),
            root,
            home,
            user_folder,
            trusted,
            layers: Vec::new(),
            #[cfg(feature = "mcp")]
            managed_mcp: Source::discovered(&Path::new(MANAGED_FOLDER).join("managed-mcp.json"), None)?,
            ignored: Vec::new(),
        };
        config.load_layers(original)?;
        config.refuse_forbidden()?;
        config.note_unused_rules();
        for layer in config.layers.iter().rev() {
            for (name, value) in &layer.settings.env {
                let value = value.to_text();
                if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                    return Err(SetupError::new(&layer.name, format!("env: {name:?} cannot be set as a variable")));
                }
                config.environment.set(name, value);
            }
        }
        config.secrets = Secrets::new(config.secret_values());
        Ok(config)
    }

    /// The folders whose settings and `.mcp.json` apply: the working folder, then each above it in the checkout.
    pub(crate) fn project_folders(&self) -> Vec<PathBuf> {
        self.root.ancestors().take_while(|folder| folder.starts_with(&self.checkout)).map(Path::to_owned).collect()
    }

    /// Whether this source's files are discovered.
    pub(crate) fn reads(&self, source: SettingSource) -> bool {
        !self.options.bare && self.options.setting_sources.as_ref().is_none_or(|sources| sources.contains(&source))
    }

    /// The value from the strongest layer that has one.
    pub(crate) fn setting<'a, T>(&'a self, key: impl Fn(&'a SettingsFile) -> Option<T>) -> Option<T> {
        self.layers.iter().find_map(|layer| key(&layer.settings))
    }

    /// The same, if the layer is managed: such a value beats flags too.
    pub(crate) fn managed<'a, T>(&'a self, key: impl Fn(&'a SettingsFile) -> Option<T>) -> Option<T> {
        self.layers.iter().filter(|layer| layer.managed).find_map(|layer| key(&layer.settings))
    }

    /// Every layer's entries of a list.
    #[cfg(feature = "mcp")]
    pub(crate) fn listed<'a>(&'a self, key: impl Fn(&'a SettingsFile) -> &'a Vec<String>) -> Vec<String> {
        self.layers.iter().flat_map(|layer| key(&layer.settings)).cloned().collect()
    }

    /// Whether work that is off by default, and always under `--bare`, is turned on.
    pub(crate) fn opted_in(&self, key: impl Fn(&SettingsFile) -> Option<bool>) -> bool {
        !self.options.bare && self.setting(key).unwrap_or(false)
    }

    /// The name of the definition that the main conversation takes on.
    pub(crate) fn main_agent(&self) -> Option<&String> {
        let chosen = self.managed(|settings| settings.agent.as_ref()).or(self.options.agent.as_ref());
        chosen.or(self.setting(|settings| settings.agent.as_ref()))
    }

    pub(crate) fn plugin_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.options.plugin_dirs.iter().chain(&self.options.plugin_dirs_without_mcp).map(|folder| self.locate(folder))
    }

    /// A path as users write it: from the working folder, or from `~`.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }
}
