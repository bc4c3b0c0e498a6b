use std::path::{Path, PathBuf};

const MAX_FOLDERS: usize = 16;

/// The folders that a shell may be in. There can be several, since a `cd` can fail or be skipped.
#[derive(Clone)]
pub(super) struct PossibleFolders {
    pub(super) current: Vec<PathBuf>,
    visited: Vec<PathBuf>,
    /// Whether the shell may also be in a folder that is not listed.
    pub(super) is_incomplete: bool,
}

impl PossibleFolders {
    pub(super) fn new(start: &Path) -> Self {
        Self { current: vec![start.to_owned()], visited: vec![start.to_owned()], is_incomplete: false }
    }

    pub(super) fn for_subshell(&self) -> Self {
        Self { visited: self.current.clone(), ..self.clone() }
    }

    /// Puts every visited folder back in play, since the next step runs even if an earlier `cd` failed.
    pub(super) fn assume_cd_may_have_failed(&mut self) {
        self.current.clone_from(&self.visited);
    }

    /// Records a `cd` to one of `targets`. Unless `is_sure`, the shell may also stay where it is.
    pub(super) fn change(&mut self, targets: impl IntoIterator<Item = PathBuf>, is_sure: bool) {
        let before = if is_sure { std::mem::take(&mut self.current) } else { Vec::new() };
        for target in targets {
            if !self.visited.contains(&target) {
                if self.visited.len() == MAX_FOLDERS {
                    self.is_incomplete = true;
                    continue;
                }
                self.visited.push(target.clone());
            }
            if !self.current.contains(&target) {
                self.current.push(target);
            }
        }
        if self.current.is_empty() {
            self.current = before;
        }
    }
}
