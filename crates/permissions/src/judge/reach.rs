//! Checks the files that a command without a rule would reach. Each check gives the reason why the command needs a
//! rule after all, as the end of a sentence.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use agent_core::tool::names::READ;

use super::{CommandJudge, command::shown};
use crate::{
    analysis::is_stream,
    programs::{Effects, NameList, PathAccess},
    resolved_path::ResolvedPath,
    search_filter::SearchFilter,
    shell::Word,
};

/// A toolchain file of more bytes than this is not read.
const MAX_TOOLCHAIN_FILE: u64 = 16 << 10;

impl CommandJudge<'_> {
    pub(super) fn check_paths(&mut self, effects: &Effects) -> Option<String> {
        let paths = effects.paths.iter().filter(|(word, access)| !is_stream(word) || *access == PathAccess::Remove);
        for (word, access) in paths {
            let problem = match self.known_paths(word) {
                Ok(paths) => paths.iter().find_map(|path| self.check_path(&ResolvedPath::new(path), *access)),
                Err(problem) => Some(problem),
            };
            if problem.is_some() {
                return problem;
            }
        }
        None
    }

    /// Checks every file that a list of names may hold, for a program that gets them as arguments.
    pub(super) fn check_names(&mut self, names: &NameList) -> Option<String> {
        let filter = SearchFilter::new(self.policy.clone());
        // xargs splits names at white space, and reads quotes in them.
        let is_split = |text: &str| {
            let is_special = |ch: char| ch.is_whitespace() || ch.is_control() || "'\"\\\u{fffd}".contains(ch);
            (!names.is_null_separated && text.contains(is_special))
                || (names.is_expanded && text.contains(['*', '?', '[']))
        };
        for word in &names.roots {
            let roots = match self.known_paths(word) {
                Ok(roots) => roots,
                Err(problem) => return Some(problem),
            };
            for root in roots {
                let printed = self.folders.current.iter().find_map(|folder| root.strip_prefix(folder).ok());
                let is_root_split = is_split(&word.text) || is_split(&printed.unwrap_or(&root).to_string_lossy());
                let root = ResolvedPath::new(&root);
                let problem = self.check_file(&root, &filter).or_else(|| {
                    self.walk(&root, false, |judge, file, is_link| {
                        let name = file.typed.file_name().unwrap_or_default().to_string_lossy();
                        if !names.may_hold(&name) || (is_link && !names.has_links) {
                            return None;
                        }
                        let below = file.typed.strip_prefix(&root.typed).unwrap_or(&file.typed).to_string_lossy();
                        if is_split(&below) || below.starts_with('-') {
                            return Some(misread(&file.typed));
                        }
                        judge.check_file(file, &filter)
                    })
                });
                if problem.is_some() || is_root_split {
                    return problem.or_else(|| Some(misread(&root.typed)));
                }
            }
        }
        None
    }

    fn known_paths(&mut self, word: &Word) -> Result<Vec<PathBuf>, String> {
        let paths = self.paths(word);
        match (paths.is_complete, self.typed.contains(&word.raw)) {
            (true, _) => Ok(paths.known),
            (false, true) => Err(format!(
                ", since the files that {} stands for are not known; a path or a pattern would be",
                shown(&word.raw)
            )),
            (false, false) => Err(", since the paths that it would use are not known".to_owned()),
        }
    }

    fn check_path(&mut self, file: &ResolvedPath, access: PathAccess) -> Option<String> {
        let path = file.target.display();
        let is_inside = match access {
            PathAccess::Write | PathAccess::Remove => self.policy.is_writable(file),
            _ => self.may_read(file),
        };
        match access {
            _ if !is_inside => Some(format!(", and {path} is outside the working folders")),
            PathAccess::Follow => self.check_tree(file, true),
            PathAccess::Search if self.policy.refuses_some_reads() => self.check_tree(file, false),
            PathAccess::Repository if is_in_bare_repository(&file.target) => {
                Some(format!(", since git may obey a bare repository's configuration in {path}"))
            }
            PathAccess::Toolchain if chooses_own_toolchain(&file.target) => {
                Some(", since a rust-toolchain file names the program that it would run".to_owned())
            }
            _ => None,
        }
    }

    fn check_tree(&mut self, root: &ResolvedPath, follows_links: bool) -> Option<String> {
        let filter = SearchFilter::new(self.policy.clone());
        self.walk(
            root,
            follows_links,
            |judge, file, is_link| {
                if is_link && !follows_links { None } else { judge.check_file(file, &filter) }
            },
        )
    }

    fn check_file(&self, file: &ResolvedPath, filter: &SearchFilter) -> Option<String> {
        if !self.may_read(file) {
            Some(format!(", since {} leads outside the working folders", file.typed.display()))
        } else if !filter.may_show(file) {
            Some(", which may read files that a Read rule keeps back; name other folders or files".to_owned())
        } else {
            None
        }
    }

    fn may_read(&self, file: &ResolvedPath) -> bool {
        self.policy.is_readable(file) || self.allows_tool(READ)
    }

    /// Checks each entry below `root`, which is told whether it is a link, and gives the first problem.
    fn walk(
        &mut self,
        root: &ResolvedPath,
        follows_links: bool,
        check: impl Fn(&Self, &ResolvedPath, bool) -> Option<String>,
    ) -> Option<String> {
        let (mut folders, mut followed) = (vec![root.clone()], HashSet::new());
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder.target).into_iter().flatten().flatten() {
                let (Some(left), Ok(kind)) = (self.walked_left.checked_sub(1), entry.file_type()) else {
                    return Some(format!(", since {} has too many files to check", root.typed.display()));
                };
                self.walked_left = left;
                let file = folder.child(&entry.file_name(), kind.is_symlink());
                if let Some(problem) = check(self, &file, kind.is_symlink()) {
                    return Some(problem);
                }
                if kind.is_dir() || (follows_links && kind.is_symlink() && followed.insert(file.entry.clone())) {
                    folders.push(file);
                }
            }
        }
        None
    }
}

fn misread(path: &Path) -> String {
    format!(", since the name {path:?} could be taken for several names or for an option")
}

/// Whether git would find a bare repository here. A checkout can carry one whose configuration names programs to run.
fn is_in_bare_repository(folder: &Path) -> bool {
    let mut candidates = folder.ancestors().take_while(|folder| !folder.join(".git").exists());
    candidates.any(|folder| folder.join("HEAD").is_file() && !folder.ends_with(".git"))
}

/// Whether rustup may find a toolchain file here that gives a path in place of a channel.
fn chooses_own_toolchain(folder: &Path) -> bool {
    let mut files =
        folder.ancestors().flat_map(|folder| ["rust-toolchain", "rust-toolchain.toml"].map(|name| folder.join(name)));
    files.any(|file| {
        let Ok(metadata) = file.metadata() else { return false };
        let names_path = |text: String| {
            text.lines().any(|line| {
                !line.trim_start().starts_with('#') && (line.contains(['/', '\\']) || line.contains("path"))
            })
        };
        !metadata.is_file() || metadata.len() > MAX_TOOLCHAIN_FILE || fs::read_to_string(&file).map_or(true, names_path)
    })
}
