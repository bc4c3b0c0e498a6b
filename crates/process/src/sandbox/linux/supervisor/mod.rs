//! Lets commands reach each other's servers and none of the host's, where namespaces and Landlock cannot see to that.
//!
//! The kernel hands each `connect` to a thread of this process, which judges its own copy of the address and connects
//! its own copy of the socket. The command's call is never resumed, so changing either afterwards gains nothing.
//!
//! The supervisor's threads have their own descriptor table. Otherwise a child that this process starts would inherit
//! the copies until its `exec`, and keep the port of a socket that its command has closed.

mod connect;
mod listening;
mod notify;
mod sockets;

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
    },
};

use self::{notify::Call, sockets::Sockets};
use super::sys;
use crate::{orphans, sandbox::Firewall};

/// The Landlock version of Linux 5.19, which has all that the supervisor needs.
pub(super) const OLDEST_ABI: i32 = 2;
/// How often orphans are reaped, and the copies of closed sockets dropped.
const TIDY_EVERY: Duration = Duration::from_millis(250);
/// The most `connect` calls that are under way at once. Each has a thread, since it may block.
const MAX_CONNECTING: usize = 256;

/// What commands may connect to.
pub(super) struct Policy {
    /// Whether commands share the host's network, and may reach only their own servers and `open` there.
    pub(super) loopback_only: bool,
    pub(super) has_own_network: bool,
    /// The folders whose Unix sockets are open. `None` with a mount namespace, in which all others are read-only.
    pub(super) writable: Option<Vec<PathBuf>>,
    pub(super) open: Vec<SocketAddr>,
    pub(super) firewall: Arc<Firewall>,
    /// The resource limit by which the sandbox's processes are known.
    pub(super) mark: u64,
}

/// The thread ends when this is dropped, and the calls that it would have answered fail from then on.
pub(super) struct Supervisor {
    filter: Vec<libc::sock_filter>,
    /// Each command sends its notification descriptor through this.
    channel: OwnedFd,
}

struct Shared {
    policy: Policy,
    sockets: Sockets,
}

impl Supervisor {
    /// Fails if the kernel is too old, or if this process has a supervisor itself: the kernel allows only one.
    #[allow(unsafe_code)]
    pub(super) fn start(policy: Policy) -> io::Result<Self> {
        let (channel, receiver) =
            net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        // This process cannot make sockets in a private network, so there it copies the commands' own.
        let filter = if policy.has_own_network {
            notify::copy_descriptor(rustix::process::getpid(), channel.as_raw_fd())?;
            notify::filter(&[libc::SYS_connect])
        } else {
            notify::filter(&[libc::SYS_connect, libc::SYS_socket, libc::SYS_bind, libc::SYS_listen])
        };
        // SAFETY: installing a filter only makes system calls.
        unsafe { sys::in_child(|| notify::install(&filter).map(drop)) }?;
        orphans::adopt();
        let shared = Arc::new(Shared { sockets: Sockets::new(policy.mark), policy });
        let (report, started) = mpsc::channel();
        let receiver = receiver.as_raw_fd();
        thread::Builder::new().name("supervisor".into()).spawn(move || {
            // SAFETY: `start` keeps the receiver open until the report. No descriptor enters or leaves `shared`.
            match unsafe { sys::leave_descriptor_table(receiver) } {
                Ok(receiver) => report.send(Ok(())).map(|()| serve(&shared, &receiver)),
                Err(error) => report.send(Err(error)),
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { filter, channel })
    }

    /// Puts the calling process under supervision. It does not allocate, so it may run after a fork.
    pub(super) fn attach(&self) -> io::Result<()> {
        let listener = notify::install(&self.filter)?;
        let (descriptors, mut space) = ([listener.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        Ok(net::sendmsg(&self.channel, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL).map(drop)?)
    }
}

fn serve(shared: &Arc<Shared>, channel: &OwnedFd) {
    let (mut listeners, mut tidied) = (Vec::<Arc<OwnedFd>>::new(), Instant::now());
    let timeout = Timespec::try_from(TIDY_EVERY).ok();
    loop {
        let sources = listeners.iter().map(|listener| &**listener).chain([channel]);
        let mut polled: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::IN)).collect();
        if poll(&mut polled, timeout.as_ref()).is_err_and(|error| error != Errno::INTR) {
            return;
        }
        let events: Vec<_> = polled.iter().map(PollFd::revents).collect();
        let mut events = events.into_iter();
        listeners.retain(|listener| {
            let event = events.next().unwrap_or(PollFlags::empty());
            // Receiving fails if the caller has died in the meantime.
            if let Some(Ok(call)) = event.contains(PollFlags::IN).then(|| Call::receive(listener)) {
                dispatch(shared, &call);
            }
            !event.contains(PollFlags::HUP)
        });
        if events.any(|event| !event.is_empty()) && !receive_listener(channel, &mut listeners) {
            return;
        }
        if tidied.elapsed() >= TIDY_EVERY {
            shared.sockets.drop_closed();
            orphans::reap();
            tidied = Instant::now();
        }
    }
}

/// Returns whether the channel is still open.
fn receive_listener(channel: &OwnedFd, listeners: &mut Vec<Arc<OwnedFd>>) -> bool {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC);
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            listeners.extend(descriptors.map(Arc::new));
        }
    }
    received.map_or_else(|error| error == Errno::INTR, |message| message.bytes > 0)
}

fn dispatch(shared: &Arc<Shared>, call: &Call) {
    let outcome = match call.number() {
        libc::SYS_socket => shared.sockets.create(call, shared.policy.loopback_only),
        libc::SYS_bind => {
            // A copy of a closed socket would keep its port.
            shared.sockets.drop_closed();
            return call.pass();
        }
        libc::SYS_listen => {
            shared.sockets.note_listener(call);
            return call.pass();
        }
        _ if Arc::strong_count(shared) > MAX_CONNECTING => Err(Errno::AGAIN.into()),
        _ => {
            let (shared, call) = (shared.clone(), call.clone());
            thread::Builder::new().spawn(move || connect::answer(&shared.policy, &shared.sockets, &call)).map(drop)
        }
    };
    if outcome.is_err() {
        call.answer(outcome);
    }
}
