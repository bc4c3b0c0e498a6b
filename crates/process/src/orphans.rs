//! Keeps the processes that commands leave behind as this program's descendants.
//!
//! The sandbox's supervisor reads addresses from commands' memory, and Yama, which Ubuntu enables, allows that only to
//! an ancestor. A server that was started with `&` would lose that ancestor when its shell exits.

use std::collections::BTreeSet;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use rustix::process::Pid;

/// The children that launchers wait for, whose exit status must be left alone.
static LEADERS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
/// Held for reading from before a child starts until it is in `LEADERS`.
static STARTING: RwLock<()> = RwLock::new(());

pub(crate) fn starting() -> RwLockReadGuard<'static, ()> {
    STARTING.read()
}

pub(crate) fn add_leader(leader: Pid) {
    LEADERS.lock().insert(leader.as_raw_pid());
}

pub(crate) fn remove_leader(leader: Pid) {
    LEADERS.lock().remove(&leader.as_raw_pid());
}

/// Makes this process the parent of its orphaned descendants. That changes the whole process, so it takes a guard.
#[cfg(target_os = "linux")]
pub(crate) fn adopt() {
    if crate::guard::is_installed() {
        // Every kernel with Landlock has this.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    }
}

/// Reaps the orphans that have exited. Children in this process's own group were started by other code.
#[cfg(target_os = "linux")]
pub(crate) fn reap() {
    use rustix::process::{WaitId, WaitIdOptions, WaitOptions, getpgrp, getpid, waitid, waitpid};

    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if !crate::guard::is_installed() || !matches!(waitid(WaitId::All, peek), Ok(Some(_))) {
        return;
    }
    let (own, group) = (getpid().as_raw_pid(), getpgrp().as_raw_pid());
    let children = crate::procfs::since_own_start().filter(|process| process.parent == own && process.group != group);
    let children: Vec<_> = children.map(|process| process.id).collect();
    let Some(_none_starting) = STARTING.try_write() else { return };
    let leaders = LEADERS.lock();
    for orphan in children.into_iter().filter(|id| !leaders.contains(id)).filter_map(Pid::from_raw) {
        // It may still be running.
        let _ = waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}
