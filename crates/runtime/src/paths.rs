//! The folders of a run, as absolute paths.

use std::path::{Path, PathBuf};

use crate::{Environment, Options, SetupError, error::ResultExt};

#[derive(Default)]
pub(crate) struct Paths {
    /// The working folder.
    pub root: PathBuf,
    /// The top of the repository that holds `root`, or `root` itself.
    pub checkout: PathBuf,
    pub home: Option<PathBuf>,
    /// `~/.claude`, or what `CLAUDE_CONFIG_DIR` names.
    pub user_folder: Option<PathBuf>,
    /// The folder of `--session-dir`.
    pub session_dir: Option<PathBuf>,
    /// The folders of `--add-dir`, each of which exists.
    pub added_folders: Vec<PathBuf>,
    pub plugin_folders: Vec<PathBuf>,
    /// The folders of `enabledPlugins`, once the settings have been read.
    pub installed_plugin_folders: Vec<PathBuf>,
}

impl Paths {
    pub(crate) fn resolve(root: &Path, options: &Options, environment: &Environment) -> Result<Self, SetupError> {
        let root = root.canonicalize().context(format_args!("the working folder {}", root.display()))?;
        let real = |path: PathBuf| root.join(&path).canonicalize().unwrap_or_else(|_| root.join(path));
        let home = environment.path("HOME").map(real);
        let user_folder =
            environment.path("CLAUDE_CONFIG_DIR").map(real).or_else(|| Some(home.as_ref()?.join(".claude")));
        let checkout = agent_context::repository_top(&root).unwrap_or(&root).to_owned();
        let paths = Self { root, checkout, home, user_folder, ..Self::default() };
        let plugins = options.plugin_dirs.iter().chain(&options.plugin_dirs_without_mcp);
        Ok(Self {
            session_dir: options.session_dir.as_ref().map(|folder| paths.absolute(folder)),
            added_folders: options
                .add_dirs
                .iter()
                .map(|folder| paths.added_folder(folder))
                .collect::<Result<_, _>>()?,
            plugin_folders: plugins.map(|folder| paths.absolute(folder)).collect(),
            ..paths
        })
    }

    fn added_folder(&self, folder: &Path) -> Result<PathBuf, SetupError> {
        let subject = format!("--add-dir {}", folder.display());
        let folder = self.absolute(folder).canonicalize().context(&subject)?;
        if folder.is_dir() { Ok(folder) } else { Err(SetupError::new(subject, "not a folder")) }
    }

    /// Makes a path absolute that is written from the working folder or from `~`.
    pub(crate) fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        match (path.as_ref().strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.root.join(path),
        }
    }

    /// The folders whose settings and `.mcp.json` apply: the working folder, then each above it in the checkout.
    pub(crate) fn project_folders(&self) -> Vec<PathBuf> {
        self.root.ancestors().take_while(|folder| folder.starts_with(&self.checkout)).map(Path::to_owned).collect()
    }

    /// The user's skills and the plugins, which the model may read although they are outside the working folders.
    pub(crate) fn skill_folders(&self) -> impl Iterator<Item = PathBuf> {
        let plugins = self.plugin_folders.iter().chain(&self.installed_plugin_folders);
        self.user_folder.iter().map(|folder| folder.join("skills")).chain(plugins.cloned())
    }
}
