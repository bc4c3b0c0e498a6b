//! Judges a command's `connect`, and makes it.

use std::{
    ffi::OsStr,
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    sync::Arc,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{CWD, Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstat, fstatvfs, openat2},
    io::Errno,
    net::{self, AddressFamily, SocketAddrUnix, SocketType, sockopt},
};

use super::{
    Policy, listening,
    notify::{self, Call},
    sockets::Sockets,
};
use crate::sandbox::bounds::is_under;

/// The kernel gives up on a connection a little sooner.
const CONNECT_WAIT: Timespec = Timespec { tv_sec: 135, tv_nsec: 0 };

pub(super) fn answer(policy: &Policy, sockets: &Sockets, call: &Call) {
    let socket = if policy.has_own_network { call.copy_descriptor().map(Arc::new) } else { sockets.copy_for(call) };
    let socket = match socket {
        Ok(socket) => socket,
        Err(error) => return call.answer(Err(error)),
    };
    let connection = Connection { policy, sockets, call, socket: &socket };
    let outcome = connection.make();
    let is_pending = outcome.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::INPROGRESS));
    // A datagram socket can be connected again, and any socket after a failure.
    let needs_copy = || connection.is_datagram() || net::getpeername(&socket).is_err();
    if is_pending && !policy.has_own_network && needs_copy() {
        call.answer(outcome);
        // Until it is settled, a program may call `connect` again to ask how it went.
        let _ = poll(&mut [PollFd::new(&socket, PollFlags::OUT)], Some(&CONNECT_WAIT));
        if !needs_copy() {
            sockets.drop_copy(&socket);
        }
        return;
    }
    if !needs_copy() {
        sockets.drop_copy(&socket);
    }
    // First, so that the command's `close` is the last one.
    drop(socket);
    call.answer(outcome);
}

struct Connection<'a> {
    policy: &'a Policy,
    sockets: &'a Sockets,
    call: &'a Call,
    socket: &'a OwnedFd,
}

impl Connection<'_> {
    fn make(&self) -> io::Result<()> {
        let address = self.call.address()?;
        self.call.check_waiting()?;
        let family = AddressFamily::from_raw(u16::from_ne_bytes([address[0], address[1]]));
        match (sockopt::socket_domain(self.socket)?, &address[2..]) {
            (AddressFamily::INET | AddressFamily::INET6, _) if !self.policy.loopback_only => {
                notify::connect(self.socket.as_fd(), &address)
            }
            (own, _) if own != family => Err(Errno::AFNOSUPPORT.into()),
            (AddressFamily::INET | AddressFamily::INET6, _) => {
                self.connect_to_loopback(internet_address(family, &address).ok_or(Errno::INVAL)?)
            }
            (AddressFamily::UNIX, name @ [0, ..]) => {
                let is_own = || !self.is_datagram() && self.are_own(&listening::on_abstract_name(name));
                if !self.policy.has_own_network && !is_own() {
                    return Err(Errno::CONNREFUSED.into());
                }
                notify::connect(self.socket.as_fd(), &address)
            }
            (AddressFamily::UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                self.connect_to_path(Path::new(OsStr::from_bytes(path)))
            }
            _ => Err(Errno::PERM.into()),
        }
    }

    /// Fails with the errors of a private network, which programs that wait for a server expect.
    fn connect_to_loopback(&self, asked: SocketAddr) -> io::Result<()> {
        let ip = match asked.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip if ip.is_loopback() => ip,
            _ => return Err(Errno::NETUNREACH.into()),
        };
        let address = SocketAddr::new(ip, asked.port());
        if !self.is_datagram() && !self.policy.open.contains(&address) {
            let listeners = listening::on_address(address);
            if !self.are_own(&listeners) {
                if !listeners.is_empty() {
                    self.policy.firewall.refuse(&ip.to_string(), address.port());
                }
                return Err(Errno::CONNREFUSED.into());
            }
        }
        let ip = match ip {
            IpAddr::V4(ip) if asked.is_ipv6() => ip.to_ipv6_mapped().into(),
            ip => ip,
        };
        Ok(net::connect(self.socket, &SocketAddr::new(ip, asked.port()))?)
    }

    /// Opens the path as the command sees it, judges the open file, and connects to that very file.
    fn connect_to_path(&self, path: &Path) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = rustix::fs::open(self.call.proc_path("root"), flags, Mode::empty())?;
        let path = fs::read_link(self.call.proc_path("cwd"))?.join(path);
        let file = openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?;
        let link = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
        let is_writable = match &self.policy.writable {
            None => !fstatvfs(&file)?.f_flag.contains(StatVfsMountFlags::RDONLY),
            Some(folders) => {
                // A command with a root of its own could give any file such a path, so it must lead there for us too.
                let real = fs::read_link(&link)?;
                let ours = fstat(openat2(CWD, &real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)?;
                let theirs = fstat(&file)?;
                is_under(&real, folders) && (ours.st_dev, ours.st_ino) == (theirs.st_dev, theirs.st_ino)
            }
        };
        if !is_writable {
            return Err(Errno::ACCESS.into());
        }
        Ok(net::connect(self.socket, &SocketAddrUnix::new(link)?)?)
    }

    fn are_own(&self, listeners: &[u64]) -> bool {
        !listeners.is_empty() && listeners.iter().all(|inode| self.sockets.is_own(*inode))
    }

    fn is_datagram(&self) -> bool {
        sockopt::socket_type(self.socket) == Ok(SocketType::DGRAM)
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(family: AddressFamily, bytes: &[u8]) -> Option<SocketAddr> {
    let ip = match family {
        AddressFamily::INET => IpAddr::from(<[u8; 4]>::try_from(bytes.get(4..8)?).ok()?),
        _ => IpAddr::from(<[u8; 16]>::try_from(bytes.get(8..24)?).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes([bytes[2], bytes[3]])))
}
