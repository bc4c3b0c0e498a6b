//! Finds the repository of a workspace whose git folder lies outside it.

use std::path::{Path, PathBuf};

use super::{
    config,
    file_state::FileState,
    search::{path_of, pointer_target},
};
use crate::sandbox::bounds::resolve;

/// The folder that `git commit` writes in, if the workspace is a subfolder, a linked worktree or a submodule.
///
/// A `.git` file may be a stranger's and name any repository, so it counts only if that repository points back.
pub(in crate::sandbox) fn git_folder_outside(workspace: &Path) -> Option<PathBuf> {
    let pointer = workspace.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists())?;
    let own = pointer_target(&pointer).filter(|own| own.join("HEAD").is_file() && !own.starts_with(workspace))?;
    let content = |name| match FileState::read(&own.join(name)) {
        FileState::File { content, .. } => Some(content),
        _ => None,
    };
    let leads_to = |path: &[u8], end: &Path| resolve(&own.join(path_of(path))).is_some_and(|real| real == end);
    if own == pointer {
        return Some(own);
    }
    if content("gitdir").is_some_and(|back| leads_to(back.trim_ascii_end(), &pointer)) {
        return pointer_target(&own.join("commondir")).filter(|common| own.starts_with(common));
    }
    let settings = config::parse(&content("config")?)?;
    let tree = settings.iter().rfind(|setting| setting.key.section == "core" && setting.key.name == "worktree")?;
    leads_to(tree.value.as_deref()?, pointer.parent()?).then(|| own.clone())
}
