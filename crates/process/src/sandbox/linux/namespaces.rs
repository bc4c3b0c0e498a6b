//! Private namespaces, which all commands of one sandbox share: one can reach the server that another started.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    net::{SocketAddr, TcpListener},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::{
    fs::{Access, CWD, Mode, OFlags},
    io::DupFlags,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    net::{self, AddressFamily, SocketFlags, SocketType},
    process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior},
    thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe},
};

use super::{overmounts::Overmounts, private_tmp::PrivateTmp, sys};
use crate::sandbox::{Bounds, Scratch};

const BACKLOG: i32 = 1024;

/// The namespaces, in the order in which they are entered. The user namespace gives the right to enter the others.
const KINDS: [(UnshareFlags, &CStr); 4] = [
    (UnshareFlags::NEWUSER, c"/proc/self/ns/user"),
    (UnshareFlags::NEWNET, c"/proc/self/ns/net"),
    (UnshareFlags::NEWIPC, c"/proc/self/ns/ipc"),
    (UnshareFlags::NEWNS, c"/proc/self/ns/mnt"),
];

/// The namespaces live as long as these descriptors, with no process in them.
pub(super) struct Namespaces {
    handles: Vec<OwnedFd>,
    terminals: OwnedFd,
    private_tmp: Option<OwnedFd>,
}

/// What the process that creates the namespaces needs, prepared in advance because it may not allocate.
struct NamespaceSetup {
    kinds: UnshareFlags,
    user_map: String,
    group_map: String,
    /// Each folder, and whether we can write to it now.
    writable: Vec<(CString, bool)>,
    shared_memory: Option<CString>,
    private_tmp: Option<PrivateTmp>,
    overmounts: Overmounts,
}

impl Namespaces {
    /// Also listens inside on each of `addresses` that exists there. The first must.
    pub(super) fn new(
        bounds: &Bounds,
        scratch: &Scratch,
        addresses: &[SocketAddr],
    ) -> io::Result<(Self, Vec<TcpListener>)> {
        let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let mut folders = bounds.writable.clone();
        // A folder that lies in another needs no mount of its own, which would only hinder renames.
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let writable = folders.iter().map(|folder| c_path(folder).map(|path| (path.clone(), can_write(&path))));
        let keeps_host_memory = folders.iter().any(|folder| folder.starts_with("/dev/shm"));
        let mut setup = NamespaceSetup {
            kinds: UnshareFlags::NEWNS | UnshareFlags::NEWIPC,
            user_map: format!("{0} {0} 1", geteuid().as_raw()),
            group_map: format!("{0} {0} 1", getegid().as_raw()),
            writable: writable.collect::<Result<_, _>>()?,
            shared_memory: (!keeps_host_memory).then(|| c_path(&scratch.shared_memory)).transpose()?,
            private_tmp: PrivateTmp::new(bounds, &scratch.root.join("layers")),
            overmounts: Overmounts::new(bounds, &scratch.root.join("covers"))?,
        };
        setup.kinds.set(UnshareFlags::NEWNET, !bounds.network);
        // A user namespace is the second choice: in it, other users' files have no owner.
        Self::create(&setup, addresses).or_else(|_| {
            setup.kinds |= UnshareFlags::NEWUSER;
            Self::create(&setup, addresses)
        })
    }

    #[allow(unsafe_code)]
    fn create(setup: &NamespaceSetup, addresses: &[SocketAddr]) -> io::Result<(Self, Vec<TcpListener>)> {
        let placeholder = || File::open("/").map(OwnedFd::from);
        let kinds: Vec<_> = KINDS.iter().filter(|(kind, _)| setup.kinds.contains(*kind)).collect();
        let mut handles = kinds.iter().map(|_| placeholder()).collect::<io::Result<Vec<_>>>()?;
        let mut sockets = addresses.iter().map(|_| placeholder()).collect::<io::Result<Vec<_>>>()?;
        let (mut terminals, mut tmp) = (placeholder()?, placeholder()?);
        let work = || {
            setup.apply()?;
            for ((_, path), handle) in kinds.iter().zip(&mut handles) {
                open_as(path, handle)?;
            }
            // The proxy's free port is chosen last, so that it is none of the others.
            for (index, (address, socket)) in addresses.iter().zip(&mut sockets).enumerate().rev() {
                listen_as(address, socket).or_else(|error| if index == 0 { Err(error) } else { Ok(()) })?;
            }
            if setup.private_tmp.is_some() {
                open_as(c"/tmp", &mut tmp)?;
            }
            open_as(c"/dev/pts", &mut terminals)
        };
        // SAFETY: the work only makes system calls.
        unsafe { sys::in_child(work) }?;
        let is_private =
            setup.private_tmp.is_some() && rustix::fs::fstat(&tmp)?.st_dev != rustix::fs::stat("/tmp")?.st_dev;
        let listeners = sockets.into_iter().map(TcpListener::from).filter(|socket| socket.local_addr().is_ok());
        Ok((Self { handles, terminals, private_tmp: is_private.then_some(tmp) }, listeners.collect()))
    }

    /// Moves the calling process into the namespaces, which also resets its working folder to `/`.
    pub(super) fn enter(&self) -> io::Result<()> {
        Ok(self.handles.iter().try_for_each(|handle| move_into_link_name_space(handle.as_fd(), None))?)
    }

    /// The private `/dev/pts`.
    pub(super) fn terminals(&self) -> BorrowedFd<'_> {
        self.terminals.as_fd()
    }

    pub(super) fn private_tmp(&self) -> Option<BorrowedFd<'_>> {
        self.private_tmp.as_ref().map(AsFd::as_fd)
    }
}

impl NamespaceSetup {
    #[allow(unsafe_code)]
    fn apply(&self) -> io::Result<()> {
        // SAFETY: the flags name only namespaces, so no descriptor changes its meaning.
        unsafe { unshare_unsafe(self.kinds) }?;
        if self.kinds.contains(UnshareFlags::NEWUSER) {
            // The files under /proc/self of a process that is not dumpable are root's.
            set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &self.user_map)?;
            write(c"/proc/self/gid_map", &self.group_map)?;
        }
        if self.kinds.contains(UnshareFlags::NEWNET) {
            sys::bring_up_loopback()?;
        }

        // First of all, so that no mount below shows on the host.
        mount::mount_change(c"/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
        make_read_only_except(&self.writable, self.private_tmp.as_ref())?;
        for (folder, _) in self.writable.iter().filter(|(_, was_writable)| *was_writable) {
            // Root loses its way into another user's folder in a user namespace, and is better off without one.
            rustix::fs::access(folder.as_c_str(), Access::WRITE_OK)?;
        }
        self.overmounts.mount()?;
        if let Some(folder) = &self.shared_memory {
            mount::mount_bind(folder, c"/dev/shm")?;
        }
        Ok(mount::mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?)
    }
}

/// Makes every mount read-only except these folders, since Landlock does not govern modes, owners and times. Their
/// mounts are cloned before and reattached after. The recursion holds the clones without allocating.
fn make_read_only_except(folders: &[(CString, bool)], tmp: Option<&PrivateTmp>) -> io::Result<()> {
    let Some(((folder, _), rest)) = folders.split_first() else {
        sys::restrict_mounts(c"/", libc::MOUNT_ATTR_RDONLY)?;
        // Where the kernel refuses an overlay, `/tmp` stays read-only, and the parent sees that.
        let _ = tmp.map(PrivateTmp::mount);
        return Ok(());
    };
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = mount::open_tree(CWD, folder, flags)?;
    make_read_only_except(rest, tmp)?;
    Ok(mount::move_mount(copy, c"", CWD, folder, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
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

/// Listens on `address` under the number of `handle`.
fn listen_as(address: &SocketAddr, handle: &mut OwnedFd) -> io::Result<()> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, BACKLOG)?;
    Ok(rustix::io::dup3(socket, handle, DupFlags::CLOEXEC)?)
}
