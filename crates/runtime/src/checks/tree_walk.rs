//! Lists the files of a working tree, and says which of them git's ignore rules cover.

use std::{
    collections::HashMap,
    fs::{self, FileType},
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use agent_context::common_folder;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

/// Folders that tools write beside the sources whenever tests run. They count as ignored in every project.
const CACHE_FOLDERS: [&str; 6] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"];

/// One entry of a folder.
pub(super) struct TreeEntry<'a> {
    pub path: &'a Path,
    pub kind: FileType,
    /// The outermost ignored folder that holds the entry, or the entry itself if only it is ignored.
    pub ignored_from: Option<&'a Path>,
}

/// Walks a tree under the ignore rules that the first walk found, so that a run cannot hide a file by adding a rule.
#[derive(Clone)]
pub(super) struct TreeWalk {
    root: PathBuf,
    /// The run's own files, such as its log and its session.
    left_out: Vec<PathBuf>,
    /// The rules of each folder that has any; `None` before the first walk.
    rules: Option<HashMap<PathBuf, Gitignore>>,
}

impl TreeWalk {
    pub(super) fn new(root: PathBuf, left_out: Vec<PathBuf>) -> Self {
        Self { root, left_out, rules: None }
    }

    /// Calls `visit` on every entry; for a folder, `visit` returns whether to enter it. Follows no links, and blocks.
    pub(super) fn walk(&mut self, mut visit: impl FnMut(&TreeEntry) -> ControlFlow<(), bool>) -> io::Result<()> {
        let is_first = self.rules.is_none();
        let rules = self.rules.get_or_insert_with(|| rules_above(&self.root));
        let mut folders = vec![(self.root.clone(), None::<PathBuf>)];
        while let Some((folder, in_ignored)) = folders.pop() {
            if is_first && folder != self.root && in_ignored.is_none() {
                rules.extend(rules_of(&folder));
            }
            let entries = match fs::read_dir(&folder) {
                // The files of a folder that cannot be listed count as gone.
                Err(_) if folder != self.root => continue,
                entries => entries?,
            };
            for entry in entries {
                let entry = entry?;
                let (path, kind) = (entry.path(), entry.file_type()?);
                if entry.file_name() == ".git" || self.left_out.contains(&path) {
                    continue;
                }
                let ignored_from =
                    in_ignored.as_deref().or_else(|| is_ignored(rules, &path, kind.is_dir()).then_some(&path));
                match visit(&TreeEntry { path: &path, kind, ignored_from }) {
                    ControlFlow::Break(()) => return Ok(()),
                    ControlFlow::Continue(true) if kind.is_dir() => {
                        folders.push((path.clone(), ignored_from.map(Path::to_owned)))
                    }
                    ControlFlow::Continue(_) => {}
                }
            }
        }
        Ok(())
    }
}

pub(super) fn is_cache_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| CACHE_FOLDERS.iter().any(|cache| name == *cache))
}

fn is_ignored(rules: &HashMap<PathBuf, Gitignore>, path: &Path, is_folder: bool) -> bool {
    let mut verdicts = path.ancestors().skip(1).filter_map(|above| Some(rules.get(above)?.matched(path, is_folder)));
    (is_folder && is_cache_folder(path))
        || verdicts.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
}

/// The rules of this folder, and of those above it in its repository.
fn rules_above(root: &Path) -> HashMap<PathBuf, Gitignore> {
    let above = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    root.ancestors().take(above + 1).filter_map(rules_of).collect()
}

fn rules_of(folder: &Path) -> Option<(PathBuf, Gitignore)> {
    let mut builder = GitignoreBuilder::new(folder);
    let mut files = Vec::new();
    if folder.join(".git").exists() {
        files.extend(gitconfig_excludes_path());
        files.extend(common_folder(folder).map(|common| common.join("info/exclude")));
    }
    files.push(folder.join(".gitignore"));
    for file in files.iter().filter(|file| file.is_file()) {
        // Git also skips the lines that it cannot read.
        builder.add(file);
    }
    builder.build().ok().filter(|rules| !rules.is_empty()).map(|rules| (folder.to_owned(), rules))
}
