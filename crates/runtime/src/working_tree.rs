//! What the end of a turn needs of the working tree: that nothing still writes to it, and whether anything did.

use std::{ops::ControlFlow, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc};

use agent_core::{Timestamp, async_trait, off_thread, turn::WorkingTree};
use agent_hooks::HookRunner;
use agent_process::Launcher;
use agent_tools::Tasks;

use crate::{agent::ASYNC_HOOK_GRACE, checks, tree_walk::TreeWalk, workshop::Workshop};

pub(crate) struct LocalTree {
    root: PathBuf,
    own_files: Vec<PathBuf>,
    /// Whether a check or a patch depends on the tree. Otherwise a server that one turn started is there for the next.
    must_be_final: bool,
    tasks: Tasks,
    hooks: Arc<HookRunner>,
    launcher: Launcher,
}

impl LocalTree {
    pub(crate) fn new(workshop: &Workshop) -> Self {
        let options = &workshop.config.options;
        Self {
            root: workshop.config.root.clone(),
            own_files: checks::own_files(&workshop.config),
            must_be_final: options.patch.is_some() || !options.until.is_empty() || !options.protect.is_empty(),
            tasks: workshop.tasks.clone(),
            hooks: workshop.hooks.clone(),
            launcher: workshop.confined.clone(),
        }
    }
}

#[async_trait]
impl WorkingTree for LocalTree {
    async fn stop_processes(&self) {
        if self.must_be_final {
            tokio::join!(self.tasks.stop_all(), self.hooks.finish(ASYNC_HOOK_GRACE));
            self.launcher.end_leftovers().await;
        }
    }

    async fn changed_since(&self, time: Timestamp) -> bool {
        let mut tree = TreeWalk::new(self.root.clone(), self.own_files.clone());
        let since = (time.as_second(), i64::from(time.subsec_nanosecond()));
        off_thread(move || {
            let mut found = false;
            // A tree that cannot be read shows no change.
            let _ = tree.walk(|entry| {
                // The inode's time, unlike the content's, also moves when a file is renamed or copied with its dates.
                let is_new =
                    || entry.path.symlink_metadata().is_ok_and(|file| (file.ctime(), file.ctime_nsec()) >= since);
                found = entry.ignored_from.is_none() && !entry.kind.is_dir() && is_new();
                if found { ControlFlow::Break(()) } else { ControlFlow::Continue(entry.ignored_from.is_none()) }
            });
            found
        })
        .await
    }
}
