//! Makes the commands' sockets, so that the supervisor has a copy of each to connect.
//!
//! A copy keeps its socket open. So it is dropped once the socket is connected or listens, or the command has closed it.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    num::NonZeroU32,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::{
    io::Errno,
    net::{self, AddressFamily, Protocol, Shutdown, SocketFlags, SocketType},
};

use super::notify::Call;
use crate::{procfs, sandbox::linux::sys::check};

/// The most sockets that are open but neither connected nor listening. Their copies count against our own limit.
const MAX_COPIES: usize = 512;

/// Sockets are known by their inodes.
pub(super) struct Sockets {
    mark: u64,
    copies: Mutex<HashMap<u64, SocketCopy>>,
    listeners: Mutex<HashSet<u64>>,
}

struct SocketCopy {
    socket: Arc<OwnedFd>,
    /// The link in `/proc` under which a command was last seen to have it.
    held_at: PathBuf,
}

impl Sockets {
    pub(super) fn new(mark: u64) -> Self {
        Self { mark, copies: Mutex::default(), listeners: Mutex::default() }
    }

    /// Answers `socket`, unless it fails.
    pub(super) fn create(&self, call: &Call, loopback_only: bool) -> io::Result<()> {
        let [family, kind, protocol] = [0, 1, 2].map(|index| call.argument(index));
        if family == libc::AF_NETLINK {
            // The arguments are in registers, which the command cannot change any more.
            call.pass();
            return Ok(());
        }
        let (flags, kind) = (SocketFlags::from_bits_retain((kind & !0xf).cast_unsigned()), kind & 0xf);
        let is_internet = family != libc::AF_UNIX;
        // This process may have the right to raw sockets, which commands have not.
        let is_plain = matches!(
            (kind, protocol),
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) | (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
        );
        if is_internet && !is_plain {
            return Err(Errno::PROTONOSUPPORT.into());
        }
        if self.copies.lock().len() >= MAX_COPIES && self.drop_closed() >= MAX_COPIES {
            return Err(Errno::NFILE.into());
        }
        let socket = net::socket_with(
            AddressFamily::from_raw(family as _),
            SocketType::from_raw(kind.cast_unsigned()),
            flags | SocketFlags::CLOEXEC,
            NonZeroU32::new(protocol.cast_unsigned()).map(Protocol::from_raw),
        )?;
        if is_internet && loopback_only {
            bind_to_loopback(&socket)?;
            if kind == libc::SOCK_DGRAM {
                // Datagrams need no `connect`, so this socket must send none. Programs still need one to list the
                // network's interfaces. Linux reports that it is not connected, and shuts it down all the same.
                let _ = net::shutdown(&socket, Shutdown::Write);
            }
        }
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        let number = call.answer_with(socket.as_fd(), flags.contains(SocketFlags::CLOEXEC))?;
        let held_at = call.proc_path(&format!("fd/{number}"));
        self.copies.lock().insert(inode, SocketCopy { socket: Arc::new(socket), held_at });
        Ok(())
    }

    /// The copy of the socket in a call's first argument.
    pub(super) fn copy_for(&self, call: &Call) -> io::Result<Arc<OwnedFd>> {
        let inode = socket_of(call)?;
        Ok(self.copies.lock().get(&inode).ok_or(Errno::ISCONN)?.socket.clone())
    }

    pub(super) fn drop_copy(&self, socket: &OwnedFd) {
        if let Ok(status) = rustix::fs::fstat(socket) {
            self.copies.lock().remove(&status.st_ino);
        }
    }

    pub(super) fn note_listener(&self, call: &Call) {
        if let Ok(inode) = socket_of(call)
            && call.check_waiting().is_ok()
        {
            self.listeners.lock().insert(inode);
            self.copies.lock().remove(&inode);
        }
    }

    /// Whether a command listens on this socket.
    pub(super) fn is_own(&self, inode: u64) -> bool {
        self.listeners.lock().contains(&inode)
    }

    /// Drops the copies of sockets that no command has any more, and returns how many are left.
    pub(super) fn drop_closed(&self) -> usize {
        let mut copies = self.copies.lock();
        let mut everywhere = None;
        copies.retain(|inode, copy| {
            if socket_at(&copy.held_at).is_ok_and(|found| found == *inode) {
                return true;
            }
            let moved = everywhere.get_or_insert_with(|| self.held_by_commands()).remove(inode);
            moved.map(|link| copy.held_at = link).is_some()
        });
        copies.len()
    }

    fn held_by_commands(&self) -> HashMap<u64, PathBuf> {
        let commands = procfs::since_own_start().filter(|process| process.has_limit(self.mark));
        let links = commands.flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.id))).flatten().flatten();
        links.filter_map(|link| Some((socket_at(&link.path()).ok()?, link.path()))).collect()
    }
}

fn socket_of(call: &Call) -> io::Result<u64> {
    let found = socket_at(&call.proc_path(&format!("fd/{}", call.argument(0))));
    found.map_err(|error| if error.kind() == io::ErrorKind::NotFound { Errno::BADF.into() } else { error })
}

fn socket_at(link: &Path) -> io::Result<u64> {
    let target = fs::read_link(link)?;
    let inode = target.to_str().and_then(|text| text.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
    Ok(inode.ok_or(Errno::NOTSOCK)?)
}

/// Keeps other machines from a server that listens on every address. Undoing it takes a capability that commands lack.
#[allow(unsafe_code)]
fn bind_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    let (socket, device) = (socket.as_raw_fd(), b"lo");
    // SAFETY: the kernel reads the name's bytes.
    check(unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, device.as_ptr().cast(), 2) })
        .map(drop)
}
