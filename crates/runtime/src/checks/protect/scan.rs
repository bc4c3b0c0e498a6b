//! What the protected files hold now.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    hash::{BuildHasher, Hasher, RandomState},
    io::{self, Read},
    ops::ControlFlow,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::patterns::Patterns;
use crate::checks::tree_walk::{TreeWalk, is_cache_folder};

const BLOCK_BYTES: u64 = 1 << 16;

#[derive(PartialEq)]
pub(super) enum Content {
    File {
        hash: u64,
        is_executable: bool,
    },
    Link(PathBuf),
    /// A pipe, a socket, or a file that cannot be read.
    Other,
}

#[derive(Default)]
pub(super) struct Scan {
    pub files: BTreeMap<PathBuf, Content>,
    /// The files in ignored folders below a protected one. Tools keep their output there, but a test could hide there too.
    pub in_ignored_folders: BTreeSet<PathBuf>,
    /// Those of the files that git ignores.
    pub ignored: BTreeSet<PathBuf>,
    /// The patterns that protect at least one of the files.
    pub patterns: BTreeSet<String>,
}

pub(super) struct Scanner {
    patterns: Arc<Patterns>,
    tree: TreeWalk,
    /// The key is random, so a command cannot make a changed file hash as the original did.
    key: RandomState,
}

impl Scanner {
    pub(super) fn new(patterns: Arc<Patterns>, tree: TreeWalk) -> Self {
        Self { patterns, tree, key: RandomState::new() }
    }

    /// Reads every protected file, and blocks.
    pub(super) fn scan(&mut self) -> io::Result<Scan> {
        let mut scan = Scan::default();
        self.tree.walk(|entry| {
            let is_watched = |folder: &Path| {
                let mut below = entry.path.ancestors().take_while(|place| place.starts_with(folder));
                !below.any(is_cache_folder) && self.patterns.protecting(folder, None).is_some()
            };
            if entry.kind.is_dir() {
                let is_entered =
                    entry.ignored_from.is_none_or(|from| self.patterns.reach_into(from) || is_watched(from));
                return ControlFlow::Continue(is_entered);
            }
            if let Some(pattern) = self.patterns.protecting(entry.path, entry.ignored_from) {
                let content = match entry.kind {
                    kind if kind.is_file() => read(entry.path, &self.key).ok(),
                    _ => fs::read_link(entry.path).ok().map(Content::Link),
                };
                scan.files.insert(entry.path.to_owned(), content.unwrap_or(Content::Other));
                scan.ignored.extend(entry.ignored_from.map(|_| entry.path.to_owned()));
                scan.patterns.insert(pattern.to_owned());
            } else if entry.ignored_from.is_some_and(|from| from != entry.path && is_watched(from)) {
                scan.in_ignored_folders.insert(entry.path.to_owned());
            }
            ControlFlow::Continue(false)
        })?;
        Ok(scan)
    }
}

fn read(path: &Path, key: &RandomState) -> io::Result<Content> {
    let (file, mut hasher, mut block) = (File::open(path)?, key.build_hasher(), Vec::new());
    while (&file).take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        hasher.write(&block);
        block.clear();
    }
    Ok(Content::File { hash: hasher.finish(), is_executable: file.metadata()?.permissions().mode() & 0o100 != 0 })
}
