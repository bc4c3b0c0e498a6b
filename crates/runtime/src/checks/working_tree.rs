//! The working tree at the end of a turn: stops the processes that could still change it, and tells whether it changed.

use std::{ops::ControlFlow, os::unix::fs::MetadataExt, sync::Arc};

use agent_core::{Timestamp, async_trait, off_thread, turn::WorkingTree};
use agent_hooks::HookRunner;
use agent_process::Launcher;
use agent_tools::Tasks;

use super::tree_walk::TreeWalk;
use crate::hooks::ASYNC_HOOK_GRACE;

pub(super) struct LocalTree {
    pub walk: TreeWalk,
    /// Whether a check or a patch depends on the tree. Otherwise a server that one turn started keeps running.
    pub must_be_final: bool,
    pub tasks: Tasks,
    pub hooks: Arc<HookRunner>,
    pub launcher: Launcher,
}

#[async_trait]
impl WorkingTree for LocalTree {
    async fn stop_processes(&self) {
        if self.must_be_final {
            tokio::join!(self.tasks.stop_all(), self.hooks.finish(ASYNC_HOOK_GRACE));
            self.launcher.kill_leftovers().await;
        }
    }

    async fn changed_since(&self, time: Timestamp) -> bool {
        let mut tree = self.walk.clone();
        let since = (time.as_second(), i64::from(time.subsec_nanosecond()));
        off_thread(move || {
            let mut found = false;
            // A tree that cannot be read shows no change.
            let _ = tree.walk(|entry| {
                // Unlike mtime, ctime also changes when a file is renamed, or copied with its dates.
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
