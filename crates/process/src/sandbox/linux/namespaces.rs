//! Private namespaces, which all commands of one sandbox share: one can reach the server that another started.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use libc::{CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWUSER};
use rustix::{
    fs::{Access, Mode, OFlags},
    io::DupFlags,
    process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior},
};

use super::{covers::Covers, sys};
use crate::sandbox::Bounds;

/// In the order of entry: the user namespace gives the right to enter the others.
const KINDS: [(i32, &CStr); 4] = [
    (CLONE_NEWUSER, c"/proc/self/ns/user"),
    (CLONE_NEWNET, c"/proc/self/ns/net"),
    (CLONE_NEWIPC, c"/proc/self/ns/ipc"),
    (CLONE_NEWNS, c"/proc/self/ns/mnt"),
];

/// The namespaces live as long as these descriptors, with no process in them.
pub(super) struct Namespaces {
    handles: Vec<OwnedFd>,
    terminals: OwnedFd,
}

/// All that the founding process needs, made beforehand because it may not allocate.
struct Plan {
    kinds: i32,
    user_map: String,
    group_map: String,
    /// Each folder, and whether we can write to it now.
    writable: Vec<(CString, bool)>,
    shared_memory: Option<CString>,
    covers: Covers,
}

impl Namespaces {
    pub(super) fn new(bounds: &Bounds, scratch: &Path) -> io::Result<Self> {
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let mut folders = bounds.writable.clone();
        // A folder that lies in another needs no mount of its own, which would only hinder renames.
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let writable = folders.iter().map(|folder| c_path(folder).map(|path| (path.clone(), can_write(&path))));
        let keeps_host_memory = folders.iter().any(|folder| folder.starts_with("/dev/shm"));
        let mut plan = Plan {
            kinds: CLONE_NEWNS | CLONE_NEWIPC | if bounds.network { 0 } else { CLONE_NEWNET },
            user_map: format!("{0} {0} 1", geteuid().as_raw()),
            group_map: format!("{0} {0} 1", getegid().as_raw()),
            writable: writable.collect::<Result<_, _>>()?,
            shared_memory: (!keeps_host_memory).then(|| c_path(&scratch.join("shm"))).transpose()?,
            covers: Covers::new(bounds, &scratch.join("covers"))?,
        };
        // A user namespace is the second choice: in it, other users' files have no owner.
        Self::found(&plan).or_else(|_| {
            plan.kinds |= CLONE_NEWUSER;
            Self::found(&plan)
        })
    }

    #[allow(unsafe_code)]
    fn found(plan: &Plan) -> io::Result<Self> {
        let placeholder = || File::open("/").map(OwnedFd::from);
        let kinds: Vec<_> = KINDS.iter().filter(|(kind, _)| plan.kinds & kind != 0).collect();
        let mut handles = kinds.iter().map(|_| placeholder()).collect::<io::Result<Vec<_>>>()?;
        let mut terminals = placeholder()?;
        let work = || {
            plan.carry_out()?;
            for ((_, path), handle) in kinds.iter().zip(&mut handles) {
                open_as(path, handle)?;
            }
            open_as(c"/dev/pts", &mut terminals)
        };
        // SAFETY: the work only makes system calls.
        unsafe { sys::in_child(work) }?;
        Ok(Self { handles, terminals })
    }

    /// Moves the calling process in, and to the root folder.
    pub(super) fn enter(&self) -> io::Result<()> {
        self.handles.iter().try_for_each(sys::enter_namespace)
    }

    /// The private `/dev/pts`.
    pub(super) fn terminals(&self) -> BorrowedFd<'_> {
        self.terminals.as_fd()
    }
}

impl Plan {
    fn carry_out(&self) -> io::Result<()> {
        sys::unshare(self.kinds)?;
        if self.kinds & CLONE_NEWUSER != 0 {
            // The files under /proc/self of a process that is not dumpable are root's.
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &self.user_map)?;
            write(c"/proc/self/gid_map", &self.group_map)?;
        }
        if self.kinds & CLONE_NEWNET != 0 {
            sys::raise_loopback()?;
        }

        // First of all, so that no mount below shows on the host.
        sys::mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
        freeze_all_but(&self.writable)?;
        for (folder, _) in self.writable.iter().filter(|(_, was_writable)| *was_writable) {
            // Root loses its way into another user's folder in a user namespace, and is better off without one.
            rustix::fs::access(folder.as_c_str(), Access::WRITE_OK)?;
        }
        self.covers.mount()?;
        if let Some(folder) = &self.shared_memory {
            sys::mount(folder, c"/dev/shm", c"", libc::MS_BIND, c"")?;
        }
        sys::mount(c"devpts", c"/dev/pts", c"devpts", libc::MS_NOSUID, c"newinstance,ptmxmode=0666")
    }
}

/// Landlock does not govern modes, owners and times; a read-only mount does. The folders are copied before and
/// put back after, so what was read-only in them stays so. The recursion holds the copies without allocating.
fn freeze_all_but(folders: &[(CString, bool)]) -> io::Result<()> {
    let Some(((folder, _), rest)) = folders.split_first() else {
        return sys::restrict_mounts(c"/", libc::MOUNT_ATTR_RDONLY);
    };
    let copy = sys::copy_mounts(folder)?;
    freeze_all_but(rest)?;
    sys::attach_mounts(&copy, folder)
}

fn can_write(path: &CStr) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}

/// Opens `path` under the number of `handle`, where the parent, which shares our descriptors, will find it.
fn open_as(path: &CStr, handle: &mut OwnedFd) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::dup3(file, handle, DupFlags::CLOEXEC)?)
}
