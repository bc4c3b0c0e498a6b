//! Seccomp's user notification: the kernel holds a command's system call until this process has answered it.

#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::PathBuf,
    sync::Arc,
};

use libc::sock_filter;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::sandbox::linux::sys::check;

/// A filter that holds these calls. The sandbox's main filter checks the architecture, and its refusals come first.
pub(super) fn filter(calls: &[i64]) -> Vec<sock_filter> {
    let step = |code: u32, k, jt| sock_filter { code: code as u16, jt, jf: 0, k };
    let jump = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
    let tests = calls.iter().enumerate().map(|(index, call)| step(jump, *call as u32, (calls.len() - index) as u8));
    let ends = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(|end| step(libc::BPF_RET, end, 0));
    [step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)].into_iter().chain(tests).chain(ends).collect()
}

/// Installs the filter in the calling process, and returns the descriptor on which its calls arrive. Does not allocate.
pub(super) fn install(filter: &[sock_filter]) -> io::Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Without the second flag, a signal would restart a call that has already been made on the command's behalf.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, and returns a new descriptor that nothing else owns.
    unsafe {
        let listener = check(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(listener))
    }
}

/// Connects to an address that is given as the kernel takes it.
pub(super) fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies that many bytes, whatever their alignment.
    check(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }).map(drop)
}

/// A system call that waits for its answer.
#[derive(Clone)]
pub(super) struct Call {
    listener: Arc<OwnedFd>,
    notification: libc::seccomp_notif,
}

impl Call {
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> io::Result<Self> {
        // SAFETY: zeroes are a valid notification, and it is the structure that this request fills.
        unsafe {
            let mut notification: libc::seccomp_notif = std::mem::zeroed();
            check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification))?;
            Ok(Self { listener: listener.clone(), notification })
        }
    }

    pub(super) fn number(&self) -> i64 {
        self.notification.data.nr.into()
    }

    /// An argument of type `int`.
    pub(super) fn argument(&self, index: usize) -> i32 {
        self.notification.data.args[index] as i32
    }

    /// A path in the calling thread's folder of `/proc`.
    pub(super) fn proc_path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/{path}", self.notification.pid).into()
    }

    /// A copy of the address in the second and third arguments. The caller can change its own at any time.
    pub(super) fn address(&self) -> io::Result<Vec<u8>> {
        let length = usize::try_from(self.argument(2)).ok();
        let length = length.filter(|length| (2..=size_of::<libc::sockaddr_storage>()).contains(length));
        let mut address = vec![0; length.ok_or(rustix::io::Errno::INVAL)?];
        let memory = File::open(self.proc_path("mem"))?;
        memory.read_exact_at(&mut address, self.notification.data.args[1]).map_err(|_| rustix::io::Errno::FAULT)?;
        Ok(address)
    }

    /// A copy of the descriptor in the first argument. Docker's default profile forbids this.
    pub(super) fn copy_descriptor(&self) -> io::Result<OwnedFd> {
        let status = fs::read(self.proc_path("status"))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        copy_descriptor(process.ok_or(rustix::io::Errno::SRCH)?, self.argument(0))
    }

    /// Fails if the caller has died. Otherwise its id was not reused, so what was read under that id is its own.
    pub(super) fn check_waiting(&self) -> io::Result<()> {
        let (listener, id) = (self.listener.as_raw_fd(), &self.notification.id);
        // SAFETY: this request reads one id.
        check(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, id) }).map(drop)
    }

    pub(super) fn answer(&self, outcome: io::Result<()>) {
        self.send(outcome.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EPERM), |()| 0), 0);
    }

    /// Lets the kernel make the call. That is only for calls that are harmless with any arguments.
    pub(super) fn pass(&self) {
        self.send(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Answers with a copy of this descriptor, and returns the number that it has in the caller.
    pub(super) fn answer_with(&self, file: BorrowedFd<'_>, close_on_exec: bool) -> io::Result<i32> {
        let request = libc::seccomp_notif_addfd {
            id: self.notification.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: this request reads that structure.
        check(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) })
    }

    fn send(&self, error: i32, flags: u32) {
        let response = libc::seccomp_notif_resp { id: self.notification.id, val: 0, error, flags };
        // SAFETY: this request reads that structure. It fails only if the caller has died.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}

pub(super) fn copy_descriptor(process: Pid, number: i32) -> io::Result<OwnedFd> {
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?)
}
