use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use agent_core::permission::ReadFilter;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::{Error, InstalledPlugin, files::ReadBoundary, git::common_folder};

const MAX_GLOBS: usize = 1_000;
const MAX_GLOB_BYTES: usize = 1_024;

/// A limit on who can use a skill, ordered from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SkillOverride {
    /// The skill's front matter decides.
    On,
    /// The model sees the skill's name without its description.
    NameOnly,
    /// Only the user can start the skill.
    UserInvocableOnly,
    /// Nobody can start the skill.
    Off,
}

/// Where a project's files are, which of them apply, and how far they are trusted.
///
/// Give absolute paths. A folder that is not named is not looked at.
#[derive(Clone, derive_more::Debug)]
#[debug("Layout {{ root: {root:?}, trusted: {trusted} }}")]
#[must_use]
pub struct Layout {
    pub(crate) root: PathBuf,
    pub(crate) home: Option<PathBuf>,
    pub(crate) user_folder: Option<PathBuf>,
    pub(crate) managed_folder: Option<PathBuf>,
    pub(crate) extra_folders: Vec<PathBuf>,
    pub(crate) plugin_folders: Vec<PathBuf>,
    pub(crate) installed_plugins: Vec<InstalledPlugin>,
    original: Option<PathBuf>,
    /// The root that this one, in a temporary worktree, takes the place of.
    pub(crate) stands_in_for: Option<PathBuf>,
    pub(crate) model_skills: Option<Vec<String>>,
    pub(crate) skill_overrides: BTreeMap<String, SkillOverride>,
    pub(crate) inline_commands: bool,
    pub(crate) own_skills: bool,
    pub(crate) own_agents: bool,
    pub(crate) user_source: bool,
    pub(crate) project_source: bool,
    pub(crate) local_source: bool,
    pub(crate) trusted: bool,
    pub(crate) excludes: GlobSet,
    read_filter: Option<ReadFilter>,
}

impl Layout {
    /// An untrusted project that runs in this folder, with every source on.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            home: None,
            user_folder: None,
            managed_folder: None,
            extra_folders: Vec::new(),
            plugin_folders: Vec::new(),
            installed_plugins: Vec::new(),
            original: None,
            stands_in_for: None,
            model_skills: None,
            skill_overrides: BTreeMap::new(),
            inline_commands: true,
            own_skills: true,
            own_agents: true,
            user_source: true,
            project_source: true,
            local_source: true,
            trusted: false,
            excludes: GlobSet::empty(),
            read_filter: None,
        }
    }

    /// What `~` stands for.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// The user's own configuration, usually `~/.claude`.
    pub fn user_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { user_folder: Some(folder.into()), ..self }
    }

    /// The administrator's configuration, usually `/etc/claude-code`. No source switch or exclude turns it off.
    pub fn managed_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { managed_folder: Some(folder.into()), ..self }
    }

    /// Further working folders. Their files apply whatever the sources, with the checkout's trust.
    pub fn extra_folders(self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { extra_folders: folders.into_iter().map(Into::into).collect(), ..self }
    }

    /// Plugins. The caller named them, so they are trusted and apply whatever the sources.
    pub fn plugin_folders(self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { plugin_folders: folders.into_iter().map(Into::into).collect(), ..self }
    }

    /// Plugins from [`Marketplaces`](crate::Marketplaces). They are trusted too, but one that cannot be used is only
    /// a notice, and one of [`plugin_folders`](Self::plugin_folders) with the same name takes its place.
    pub fn installed_plugins(self, plugins: impl IntoIterator<Item = InstalledPlugin>) -> Self {
        Self { installed_plugins: plugins.into_iter().collect(), ..self }
    }

    /// Says that the checkout is a clone of this repository. If it lies inside, the repository's instruction files do
    /// not apply on top of its own.
    pub fn clone_of(self, repository: impl Into<PathBuf>) -> Self {
        Self { original: Some(repository.into()), ..self }
    }

    /// Lets the model use only the skills of these names. A plugin's skill is also known by its name alone.
    /// The user can still call the others.
    pub fn model_skills(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { model_skills: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Limits the skill or command of this name. Of several limits for one name, the strictest holds.
    pub fn skill_override(mut self, name: impl Into<String>, limit: SkillOverride) -> Self {
        let held = self.skill_overrides.entry(name.into()).or_insert(limit);
        *held = limit.max(*held);
        self
    }

    /// Whether skills and commands may run their inline commands.
    pub fn inline_commands(self, on: bool) -> Self {
        Self { inline_commands: on, ..self }
    }

    /// Whether the user's and the project's skills and commands apply, beside those of plugins and the managed folder.
    pub fn own_skills(self, on: bool) -> Self {
        Self { own_skills: on, ..self }
    }

    /// Whether the user's and the project's agents apply, beside those of plugins and the managed folder.
    pub fn own_agents(self, on: bool) -> Self {
        Self { own_agents: on, ..self }
    }

    /// Whether the user folder's files apply.
    pub fn user_source(self, on: bool) -> Self {
        Self { user_source: on, ..self }
    }

    /// Whether the project's shared files apply.
    pub fn project_source(self, on: bool) -> Self {
        Self { project_source: on, ..self }
    }

    /// Whether `CLAUDE.local.md` files apply.
    pub fn local_source(self, on: bool) -> Self {
        Self { local_source: on, ..self }
    }

    /// Whether the checkout's files may reach outside it, grant permissions and run commands.
    pub fn trusted(self, trusted: bool) -> Self {
        Self { trusted, ..self }
    }

    /// Keeps the checkout's imports and links away from files that the permission policy does not let a model read.
    pub fn read_filter(self, filter: Option<ReadFilter>) -> Self {
        Self { read_filter: filter, ..self }
    }

    /// Leaves out instruction files whose path, absolute or from the root, matches one of these globs.
    pub fn excludes(self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Ok(Self { excludes: glob_set(patterns)?, ..self })
    }

    /// Follows the links in the layout's folders. Blocks.
    pub(crate) fn resolve(&self) -> ResolvedLayout {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let layout = Self {
            root: real(&self.root),
            user_folder: self.user_folder.as_ref().map(real),
            extra_folders: self.extra_folders.iter().map(real).collect(),
            ..self.clone()
        };
        let checkout = repository_top(&layout.root).unwrap_or(&layout.root).to_path_buf();
        ResolvedLayout { layout, checkout }
    }
}

/// A layout whose links have been followed.
pub(crate) struct ResolvedLayout {
    pub(crate) layout: Layout,
    /// The top of the repository, or the root if there is none.
    pub(crate) checkout: PathBuf,
}

impl ResolvedLayout {
    /// Where the initial files of this working folder may lead: anywhere if the project is trusted.
    pub(crate) fn boundary(&self, folder: &Path) -> ReadBoundary {
        if self.layout.trusted { ReadBoundary::anywhere() } else { self.confined(folder) }
    }

    /// A boundary around the checkout or extra folder that holds `folder`, or else around `folder` itself.
    pub(crate) fn confined(&self, folder: &Path) -> ReadBoundary {
        let mut known = std::iter::once(&self.checkout).chain(&self.layout.extra_folders);
        let bound = known.find(|bound| folder.starts_with(bound)).map_or(folder, PathBuf::as_path);
        ReadBoundary::inside(bound, self.layout.read_filter.clone())
    }

    /// This working folder's `.claude`, unless that is the user's own, which has its own switch.
    pub(crate) fn config_of(&self, folder: &Path) -> Option<PathBuf> {
        let config = folder.join(".claude");
        let real = config.canonicalize().ok()?;
        (Some(&real) != self.layout.user_folder.as_ref()).then_some(config)
    }

    /// The folders whose instruction files apply, from the root upwards. Above a temporary worktree they are those above
    /// the checkout that it stands in for, since its own parent is a place such as `/tmp`.
    pub(crate) fn instruction_folders(&self) -> Vec<&Path> {
        let Some(first) = &self.layout.stands_in_for else { return self.layout.root.ancestors().collect() };
        let own = self.layout.root.ancestors().take_while(|folder| folder.starts_with(&self.checkout));
        own.chain(repository_top(first).unwrap_or(first).ancestors().skip(1)).collect()
    }

    /// Whether this folder above the checkout belongs to another working tree of the same repository.
    pub(crate) fn is_in_other_tree(&self, folder: &Path) -> bool {
        let mut own = std::iter::once(&self.checkout).chain(&self.layout.original);
        !folder.starts_with(&self.checkout)
            && common_folder(folder).is_some_and(|theirs| own.any(|top| common_folder(top).as_ref() == Some(&theirs)))
    }

    /// The user folder, if its files apply.
    pub(crate) fn user_folder(&self) -> Option<&Path> {
        self.layout.user_folder.as_deref().filter(|_| self.layout.user_source)
    }

    /// A name for this file that stays the same when the checkout or the user folder moves.
    pub(crate) fn portable_name(&self, file: &Path) -> String {
        let within_checkout = self.layout.root.ancestors().take_while(|folder| folder.starts_with(&self.checkout));
        for (up, folder) in within_checkout.enumerate() {
            if let Ok(rest) = file.strip_prefix(folder) {
                return format!("{}{}", "../".repeat(up), rest.display());
            }
        }
        match self.layout.user_folder.as_ref().and_then(|folder| file.strip_prefix(folder).ok()) {
            Some(rest) => format!("user:{}", rest.display()),
            None => file.display().to_string(),
        }
    }

    /// This path as a reader at the root would write it.
    pub(crate) fn shown<'a>(&self, file: &'a Path) -> std::path::Display<'a> {
        file.strip_prefix(&self.layout.root).unwrap_or(file).display()
    }
}

/// The nearest folder at or above this one that holds `.git`.
pub fn repository_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

pub(crate) fn glob_set(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<GlobSet, Error> {
    let invalid = |error: globset::Error| Error::Glob(error.to_string());
    let mut set = GlobSetBuilder::new();
    for (count, pattern) in patterns.into_iter().enumerate() {
        if count == MAX_GLOBS || pattern.as_ref().len() > MAX_GLOB_BYTES {
            return Err(Error::Glob(format!("a list takes {MAX_GLOBS} globs of {MAX_GLOB_BYTES} bytes at most")));
        }
        set.add(GlobBuilder::new(pattern.as_ref()).literal_separator(true).build().map_err(invalid)?);
    }
    set.build().map_err(invalid)
}
